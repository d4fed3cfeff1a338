"""The line under the memory bar: where the layers are, or would be."""

from outrider.fit.advice.report import FitReport, fallback_text
from outrider.fit.advice.wording import loaded_text, where_text
from outrider.hardware.machine import Machine
from outrider.models.gguf.location import model_stem
from outrider.service.workspace import Workspace


def status_text(workspace: Workspace, report: FitReport | None, machine: Machine | None) -> str:
    loaded, chosen = workspace.loaded, workspace.choice.main
    notes = machine.notes if machine else ()
    if loaded and workspace.ready:
        text = f"Loaded: {loaded_text(loaded)}; context {loaded.settings.context:,} tokens."
        if loaded.uses_cpu:
            text += f" {loaded.kernels_text}"
    elif loaded:
        held = loaded.settings.main.path
        if chosen and chosen.path != held:
            text = f"{model_stem(held)} is loaded. Your next message here loads {model_stem(chosen.path)}."
        elif chosen:
            text = f"Your next message, or Reload, applies the settings above. Loaded: {loaded_text(loaded)}."
        else:
            text = f"{model_stem(held)} is loaded."
    elif report:
        plan = report.verdict.plan
        text = fallback_text(report.question, report.verdict)
        text = text or f"Not loaded. Estimate for {where_text(plan)}; context {plan.context:,} tokens."
    else:
        text = "Nothing is loaded."
    return " ".join([text, *notes])
