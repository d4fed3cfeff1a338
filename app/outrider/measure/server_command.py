"""The llama-server line that matches the chosen settings.

In the window, `outrider.ui.compare.command.copy_as_command(workspace, on_copied, on_failed)` does it all.
"""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from outrider.fit.prepare import prepare_load
from outrider.measure import store
from outrider.measure.prediction import likely_best_length
from outrider.settings import LoadSettings, ModelSettings, Sampling, Speculation

if TYPE_CHECKING:
    from outrider.engine.session import Session

Shell = Literal["posix", "fish", "powershell", "cmd"]

_SERVER_DEFAULT_LENGTH = 3
_USUAL_AGREEMENT, _USUAL_POSITION = 0.7, 512
_PLAIN_ON_WINDOWS = re.compile(r"[\w:\\/.-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Command:
    line: str
    note: str  # where the length came from, when it stands in for Auto


def server_command(
    settings: LoadSettings,
    speculation: Speculation,
    sampling: Sampling | None = None,
    device_names: Mapping[str, str] | None = None,
    shell: Shell | None = None,
) -> str:
    """Give it settings with the blanks filled, as `Loaded` has them, and llama.cpp's name for each device."""
    if speculation == "auto" and settings.draft:
        speculation = tuned_length(settings) or _SERVER_DEFAULT_LENGTH
    return quote(server_words(settings, speculation, sampling, device_names or {}), shell or users_shell())


def command_in_engine(
    session: "Session", settings: LoadSettings, speculation: Speculation, sampling: Sampling | None
) -> Command:
    """For `Call`: only the engine knows llama.cpp's device names. Loads nothing."""
    loaded = session.loaded
    backends = session.backends(settings.remotes)
    if settings.context is None or not loaded or loaded.settings != settings:
        settings = prepare_load(settings, [each.device for each in backends])
    note = ""
    if speculation == "auto" and settings.draft:
        length, source = tuned_length(settings), "the best that 'Find the best draft' found for this pair"
        if length is None and loaded and loaded.settings == settings and session.models.draft:
            costs = session.models.main.costs.seconds, session.models.draft.costs.seconds
            length = likely_best_length(_USUAL_AGREEMENT, _USUAL_POSITION, *costs)
            source = "an estimate from this machine's speeds. 'Find the best draft' measures it"
        elif length is None:
            length, source = (
                _SERVER_DEFAULT_LENGTH,
                "its own default. 'Find the best draft' measures the best",
            )
        speculation, note = length, f"llama-server has no Auto, so the length is {length}: {source}."
    names = {each.device.id: each.name for each in backends}
    return Command(server_command(settings, speculation, sampling, names), note)


def tuned_length(settings: LoadSettings) -> int | None:
    """This pair's best fixed length in the newest tuning that has it. Measured goes before predicted."""
    for tuning in store.tunings():
        if tuning.setup.loaded.settings.main.path != settings.main.path or settings.draft is None:
            continue
        for trial in sorted(tuning.ranked, key=lambda trial: not trial.measured):
            same_draft = trial.draft and trial.draft.settings.path == settings.draft.path
            if same_draft and isinstance(trial.speculation, int):
                return trial.speculation
    return None


def server_words(
    settings: LoadSettings, speculation: Speculation, sampling: Sampling | None, names: Mapping[str, str]
) -> list[str]:
    main, draft = settings.main, settings.draft
    words = ["llama-server", "--model", str(main.path)]
    if settings.context:
        words += ["--ctx-size", str(settings.context)]
    words += ["--parallel", "1"]  # each further slot has its own sliding-window and recurrent state
    if settings.threads:
        words += ["--threads", str(settings.threads)]
    words += ["--cache-type-k", main.kv_type, "--cache-type-v", main.kv_type]
    if settings.remotes:
        words += ["--rpc", ",".join(settings.remotes)]  # before any device is named
    words += _placement(main, names, "--gpu-layers", "--device", "--cpu-moe")
    if len(main.split) > 1:
        words += ["--tensor-split", ",".join(f"{share:g}" for share in main.split)]
    if draft and isinstance(speculation, int):
        words += ["--spec-type", "draft-simple", "--spec-draft-n-max", str(speculation)]
        words += draft_words(draft, names)
    elif speculation != "off":
        words += ["--spec-type", "ngram-simple"]  # its nearest to copy guesses
    if sampling:
        words += ["--temp", f"{sampling.temperature:g}", "--top-k", str(sampling.top_k)]
        words += ["--top-p", f"{sampling.top_p:g}", "--min-p", f"{sampling.min_p:g}"]
        if sampling.repeat_penalty != 1:
            words += ["--repeat-penalty", f"{sampling.repeat_penalty:g}"]
    return words


def draft_words(draft: ModelSettings, names: Mapping[str, str]) -> list[str]:
    words = ["--spec-draft-model", str(draft.path)]
    words += ["--spec-draft-type-k", draft.kv_type, "--spec-draft-type-v", draft.kv_type]
    return words + _placement(draft, names, "--spec-draft-ngl", "--spec-draft-device", "--spec-draft-cpu-moe")


def device_names(session: "Session", remotes: Sequence[str] = ()) -> dict[str, str]:
    """For `Call`: llama.cpp's name for each device id."""
    return {each.device.id: each.name for each in session.backends(remotes)}


def _placement(
    model: ModelSettings, names: Mapping[str, str], layers: str, on: str, experts: str
) -> list[str]:
    words = []
    if model.gpu_layers is not None:
        words += [layers, "all" if model.gpu_layers < 0 else str(model.gpu_layers)]
    if model.gpu_layers == 0:
        words += [on, "none"]
    elif model.devices and all(device in names for device in model.devices):
        words += [on, ",".join(names[device] for device in model.devices)]
    return [*words, experts] if model.experts_on_cpu else words


def users_shell() -> Shell:
    if shell := os.environ.get("SHELL"):  # Git Bash sets it on Windows too
        name = re.split(r"[\\/]", shell)[-1].removesuffix(".exe")
        return "fish" if name == "fish" else "powershell" if name in ("pwsh", "powershell") else "posix"
    if sys.platform == "win32":
        return "cmd" if "PROMPT" in os.environ else "powershell"  # only cmd.exe sets PROMPT
    return "posix"


def quote(words: Sequence[str], shell: Shell) -> str:
    return " ".join(_quoted(word, shell) for word in words)


def _quoted(word: str, shell: Shell) -> str:
    if shell == "posix":
        return shlex.quote(word)
    if shell == "fish":
        return word if shlex.quote(word) == word else "'" + re.sub(r"(['\\])", r"\\\1", word) + "'"
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "powershell":
        return "'" + re.sub("(['‘’‚‛])", r"\1\1", word) + "'"  # it takes curly quotes for straight ones
    return '"' + word.replace("%", '"^%"') + '"'  # cmd expands %NAME% even inside quotes
