"""A trained head in the engine, with what is known of its speed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from outrider.decoding.head import HeadState, time_head
from outrider.decoding.planning.costs import CostCurve
from outrider.engine.child import cost_store
from outrider.engine.child.resident import COMPILING
from outrider.models.gguf.heads import HeadInfo
from outrider.records import Placement, Progress
from outrider.runtime.devices import Backend
from outrider.runtime.heads.context import HeadContext
from outrider.runtime.heads.drivers import driver_of
from outrider.runtime.kernels.choice import inexact_nodes
from outrider.runtime.library import llama
from outrider.runtime.model import LlamaModel, StopFlag
from outrider.settings import LoadSettings
from outrider.units import MIB

Placements = tuple[Placement, ...]


class ResidentHead:
    def __init__(
        self,
        head: HeadInfo,
        settings: LoadSettings,
        main: LlamaModel,
        backends: Sequence[Backend],
        stop_flag: StopFlag,
        emit: Callable[[Progress], None],
    ) -> None:
        assert settings.draft
        assert settings.threads

        def on_progress(fraction: float) -> None:
            emit(Progress(f"Loading the {head.label}", fraction))

        on_progress(0.0)
        self.context = HeadContext(
            head, settings.draft, main, settings.threads, backends, stop_flag, on_progress
        )
        self.placements = _shared_out(main.placements, self.context.placements, head.bytes_in_main / MIB)
        held = len(main.tokens)
        try:
            layers = [(each.device_name, each.layers) for each in self.context.placements]
            build = llama.__version__, llama.llama_print_system_info(), inexact_nodes() is None
            self._cost_file = cost_store.cost_file(settings.draft, "head", settings.threads, layers, build)
            costs = cost_store.recall(self._cost_file) or CostCurve()
            self.state = HeadState(driver_of(self.context, head, main), costs)
            if main.offloaded:
                emit(Progress(COMPILING.format(head.label), 0.0))
            if not held:
                main.decode([0], 1)  # an assistant needs something to attend to
            time_head(self.state, len(main.tokens) - 1 if head.kind == "assistant" else 0, time.perf_counter)
            main.rewind(held)
            self.remember_costs()
        except Exception:
            self.context.close()
            raise

    def remember_costs(self) -> None:
        cost_store.remember(self._cost_file, self.state.costs)


def _shared_out(main: Placements, head: Placements, mib: float) -> tuple[Placements, Placements]:
    """llama.cpp logs a built-in head's weights with the main model's. They lie where its cache does."""
    home = max(head, key=lambda each: each.cache_mib).device_id
    mib = min(mib, sum(each.weights_mib for each in main if each.device_id == home))

    def given(placements: Placements, mib: float) -> Placements:
        return tuple(
            replace(each, weights_mib=each.weights_mib + mib * (each.device_id == home))
            for each in placements
        )

    return given(main, -mib), given(head, mib)
