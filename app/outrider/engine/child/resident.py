"""A model in the engine, with what is known of its speed."""

import time
from collections.abc import Callable, Sequence
from typing import Literal

from outrider.decoding.calibration import learn_costs, warm_up
from outrider.engine.child import cost_store
from outrider.records import Progress
from outrider.runtime.devices import Backend
from outrider.runtime.kernels.choice import inexact_nodes
from outrider.runtime.library import llama
from outrider.runtime.loading import chosen_backends
from outrider.runtime.model import LlamaModel, StopFlag
from outrider.settings import MAIN_REWIND_SNAPSHOTS, LoadSettings, ModelSettings

Role = Literal["main", "draft"]

# Leaves put the cache's cells out of order, and our CPU kernels round alike only while they are in it.
BRANCHES_ON_A_CARD = 12
COMPILING = "Preparing kernels for the {} (slow the first time)"


class Resident:
    def __init__(
        self,
        role: Role,
        settings: ModelSettings,
        shared: LoadSettings,
        backends: Sequence[Backend],
        stop_flag: StopFlag,
        emit: Callable[[Progress], None],
        mtp: bool = False,
    ) -> None:
        assert shared.context and shared.threads
        shown = -1.0

        def on_progress(fraction: float) -> None:
            nonlocal shown
            if fraction - shown >= 0.01:
                shown = fraction
                emit(Progress(f"Loading the {role} model", fraction))

        def stage(label: str) -> Callable[[float], None]:
            """On the processor nothing compiles, and a bar that moved would slow the timed passes."""
            return lambda fraction: emit(Progress(label, fraction)) if offloaded else None

        on_progress(0.0)
        offloaded = bool(chosen_backends(settings, backends))
        self.model = model = LlamaModel(
            settings,
            shared.context,
            shared.threads,
            backends,
            snapshots=(shared.snapshots or MAIN_REWIND_SNAPSHOTS) if role == "main" else 0,
            stop_flag=stop_flag,
            on_progress=on_progress,
            branches=BRANCHES_ON_A_CARD if role == "main" and offloaded else 1,
            mtp=mtp,
        )
        try:
            emit(Progress(f"Warming up the {role} model", 1.0))
            inexact = inexact_nodes()  # None with llama.cpp's kernels
            warm_up(model, role, time.perf_counter, stage(COMPILING.format(f"{role} model")))
            layers = [(each.device_name, each.layers) for each in model.placements]
            build = llama.__version__, llama.llama_print_system_info(), inexact is None
            self._cost_file = cost_store.cost_file(settings, role, shared.threads, layers, build)
            known = cost_store.recall(self._cost_file)
            self.costs = learn_costs(model, role, known, time.perf_counter, stage(f"Timing the {role} model"))
            self.remember_costs()
            exact = inexact is not None and inexact == inexact_nodes()
            self.same_bits = exact and not offloaded and model.keeps_cells_in_order
        except Exception:
            model.close()
            raise

    def remember_costs(self) -> None:
        cost_store.remember(self._cost_file, self.costs)
