"""The line under the memory bar: where the layers are, or would be."""

from outrider.fit.advice.report import FitReport, fallback_text
from outrider.fit.advice.wording import loaded_text, where_text
from outrider.hardware.machine import Machine
from outrider.models.gguf.location import model_stem
from outrider.records import Loaded


def status_text(
    loaded: Loaded | None, is_as_chosen: bool, report: FitReport | None, machine: Machine | None
) -> str:
    notes = machine.notes if machine else ()
    if loaded and is_as_chosen:
        text = f"Loaded: {loaded_text(loaded)}; context {loaded.settings.context:,} tokens."
        if loaded.uses_cpu:
            text += f" {loaded.kernels_text}"
    elif loaded:
        name = model_stem(loaded.settings.main.path)
        text = f"Changes apply at the next load. Loaded now: {name}, {loaded_text(loaded)}."
    elif report:
        plan = report.verdict.plan
        text = fallback_text(report.question, report.verdict)
        text = text or f"Not loaded. Estimate for {where_text(plan)}; context {plan.context:,} tokens."
    else:
        text = "Nothing is loaded."
    return " ".join([text, *notes])
