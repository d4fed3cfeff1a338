"""Who takes part in the benchmark: our modes, the same on llama.cpp's kernels, and other servers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from outrider.engine.client import Engine
from outrider.engine.measuring import DescribeLoad
from outrider.engine.requests import Load
from outrider.errors import InputError
from outrider.measure.bench.llama_server import IK_SETTINGS, NO_FLASH, SETTINGS, running_server
from outrider.measure.bench.runs import Contender, EngineContender
from outrider.measure.server_command import works_through_text
from outrider.records import Loaded, Progress
from outrider.settings import LoadSettings, Speculation

LLAMA_CPP, IK, STOCK = "llama-server", "ik_llama.cpp", "stock kernels"
_STOCK_PREFIX = "stock "


@dataclass(frozen=True, slots=True)
class Lineup:
    modes: Sequence[Speculation]
    stock_modes: Sequence[Speculation]
    peers: Mapping[str, Sequence[str]]  # the names of each one's settings
    programs: Mapping[str, Path]  # of those that are servers

    @contextmanager
    def started(
        self, settings: LoadSettings, on_event: Callable[[Any], object]
    ) -> Iterator[tuple[Loaded, list[Contender]]]:
        """All stay loaded, so that their runs can be interleaved."""
        with ExitStack() as stack:
            engine = stack.enter_context(Engine())
            loaded = engine.call(Load(settings), on_event)
            contenders: list[Contender] = [EngineContender(engine, mode) for mode in self.modes]
            if self.stock_modes:
                stock = stack.enter_context(Engine())
                stock.call(Load(replace(loaded.settings, kernels="stock")), on_event)
                contenders += [EngineContender(stock, mode, _STOCK_PREFIX) for mode in self.stock_modes]
            devices = engine.call(DescribeLoad(loaded.settings)).device_names
            for peer, program in self.programs.items():
                for name in self.peers[peer]:
                    on_event(Progress(f"Starting {name}", 0.0))
                    contenders.append(
                        stack.enter_context(running_server(program, name, loaded.settings, devices))
                    )
            yield loaded, contenders


def choose_lineup(
    modes: Sequence[Speculation], programs: Mapping[str, Path], settings: LoadSettings, wanted: str | None
) -> Lineup:
    """`wanted` is names with commas between, where * is any text. Off always runs: it is the yardstick."""
    has_draft = settings.draft and not works_through_text(settings)  # that another server can use

    def settings_of(peer: str, table: Mapping[str, str]) -> list[str]:
        return [name for name, guessing in table.items() if peer in programs and (has_draft or not guessing)]

    flash = {LLAMA_CPP: settings_of(LLAMA_CPP, SETTINGS), IK: settings_of(IK, IK_SETTINGS)}
    peers = {
        STOCK: [] if settings.remotes else [f"{_STOCK_PREFIX}{mode}" for mode in modes],
        **{peer: [*names, *(name + NO_FLASH for name in names)] for peer, names in flash.items()},
    }
    # Each of the others is one more copy of the models in memory, so it runs only when it is asked for.
    chosen = {*map(str, modes), *flash[LLAMA_CPP], *flash[IK]}
    if wanted is not None:
        known, chosen = [*map(str, modes), *(name for names in peers.values() for name in names)], {"off"}
        for pattern in (" ".join(each.lower().split()) for each in wanted.strip(" ,").split(",")):
            if not (found := [name for name in known if fnmatchcase(name, pattern)]):
                raise InputError(
                    f"No contender is called '{pattern}'. They are: {', '.join(known)}. "
                    "--also, --llama-server and --ik-server add more."
                )
            chosen.update(found)
    return Lineup(
        [mode for mode in modes if str(mode) in chosen],
        [mode for mode in modes if f"{_STOCK_PREFIX}{mode}" in chosen],
        {peer: [name for name in names if name in chosen] for peer, names in peers.items()},
        programs,
    )
