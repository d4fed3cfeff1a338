"""`outrider fit`: whether two models fit and go together, from their headers alone."""

import argparse
import json
import shlex
from dataclasses import replace
from typing import Any

from outrider.cli import options
from outrider.errors import OutriderError
from outrider.fit.advice import Advice
from outrider.fit.figures import Totals, fully_offloaded
from outrider.fit.measured import Measured
from outrider.fit.memory import Usage
from outrider.fit.plan import Question
from outrider.fit.prepare import ask
from outrider.fit.report import Report, make_report
from outrider.fit.speed import Speed
from outrider.fit.wording import gain_text, outcome_text, speed_text, where_text
from outrider.hardware.bandwidth import host_bandwidth_gb_s
from outrider.hardware.cards import TableCard, custom_card, find_card, imagine
from outrider.hardware.device import Device
from outrider.hardware.host import host_device
from outrider.hardware.machine import Machine, survey
from outrider.models.library import rank_drafts, scan_library
from outrider.models.pairing import GRADES, check_pair
from outrider.units import MIB, mib, size_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser)
    parser.add_argument(
        "--card",
        action="append",
        default=[],
        metavar="NAME",
        help="answer for this card; repeat it for several",
    )
    parser.add_argument("--vram", type=float, metavar="GIB", help="answer for a card of this size")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def execute(arguments: argparse.Namespace) -> None:
    cards = _table_cards(arguments.card, arguments.vram)
    settings = options.required_load_settings(arguments)
    question = ask(settings, ())  # before the devices, so that a wrong file is refused at once
    machine = _machine(cards, settings.remotes)
    host = replace(machine.devices[-1], bandwidth_gb_s=host_bandwidth_gb_s())
    question = replace(question, devices=(*machine.devices[:-1], host))
    pairing = check_pair(question.main, question.draft) if question.draft else None
    report = make_report(question, pairing, (), measured := Measured.read())
    if pairing and (report.verdict.word != "fits" or not pairing.compatible):
        report = make_report(question, pairing, rank_drafts(question.main, scan_library()), measured)
    report = replace(report, warnings=(*machine.notes, *report.warnings))
    print(json.dumps(_to_json(report)) if arguments.json else _to_text(report))


def _table_cards(names: list[str], gib: float | None) -> list[TableCard]:
    cards = [find_card(name, gib) for name in names]
    if gib is None:
        return cards
    return [custom_card(gib, card) for card in cards] or [custom_card(gib)]


def _machine(cards: list[TableCard], remotes: tuple[str, ...]) -> Machine:
    if cards and not remotes:
        return Machine((*imagine(cards), host_device()))
    # Only llama.cpp knows the remote devices and the cards of other makers, and only an engine may ask it.
    from outrider.engine.client import Engine
    from outrider.engine.requests import DescribeBuild

    try:
        with Engine() as engine:
            machine = survey(engine.call(DescribeBuild(remotes)).devices, engine.pid)
    except OutriderError as error:
        if remotes:
            raise
        machine = survey()
        machine = replace(machine, notes=(f"llama.cpp could not list its devices: {error}", *machine.notes))
    if cards:
        remote = [device for device in machine.devices if device.kind == "remote"]
        return Machine((*remote, *imagine(cards), machine.devices[-1]))
    return machine


def _changed_options(before: Question, advice: Advice) -> list[str] | None:
    """What to add to the command. None when the advice takes an option away, or needs the window."""
    old, new = before.settings, advice.question.settings
    if (
        advice.kind in ("automatic", "second-card")
        or (old.draft and not new.draft)
        or new.main.experts_on_cpu
    ):
        return None
    if new.draft and new.draft.kv_type != "f16":
        return None
    values = [
        ("--main", old.main.path, new.main.path),
        ("--draft", old.draft and old.draft.path, new.draft and new.draft.path),
        ("--ctx", old.context, new.context),
        ("--kv-type", old.main.kv_type, new.main.kv_type),
        ("--gpu-layers", old.main.gpu_layers, new.main.gpu_layers),
        ("--draft-gpu-layers", old.draft and old.draft.gpu_layers, new.draft and new.draft.gpu_layers),
    ]
    return [word for flag, was, now in values if now not in (was, None) for word in (flag, str(now))]


def _to_json(report: Report) -> dict[str, Any]:
    question, plan, pairing = report.question, report.verdict.plan, report.pairing
    reasons = [report.verdict.reason, *([pairing.reason] if pairing else [])]
    figures = fully_offloaded(question, plan.context)

    def device_json(device: Device) -> dict[str, Any]:
        sizes = {
            "free_mib": device.free_bytes,
            "total_mib": device.total_bytes,
            "needed_mib": plan.need(device),
        }
        return {"id": device.id, "name": device.name} | {key: size // MIB for key, size in sizes.items()}

    def model_json(index: int, usage: dict[str, Usage], speed: Speed | None) -> dict[str, Any]:
        on_cards, on_host = figures[index]
        return _sizes_json(on_cards) | {
            "host_mib": mib(on_host),
            "tokens_per_second": speed and round(speed.tokens_per_second, 1),
            "speed_measured": bool(speed and speed.measured),
            "placement": [
                {"device": key, "layers": len(each.layers)} | _sizes_json(each) for key, each in usage.items()
            ],
        }

    return {
        "verdict": report.verdict.word,
        "compatible": pairing and pairing.compatible,
        "reason": " ".join(reversed(reasons) if pairing and not pairing.compatible else reasons),
        "context": plan.context,
        "spare_mib": plan.spare // MIB,
        "warnings": report.warnings,
        "advice": [
            {
                "kind": each.kind,
                "text": each.text,
                "options": _changed_options(question, each),
                "verdict": each.verdict.word,
                "spare_mib": each.verdict.plan.spare // MIB,
            }
            for each in report.advice
        ],
        "devices": [device_json(device) for device in question.cards or question.devices],
        "main": model_json(0, plan.main, report.speeds.main),
        "draft": model_json(1, plan.draft, report.speeds.draft) if question.draft else None,
        "gain": {
            text: {"low": round(gain.low, 2), "high": round(gain.high, 2), "measured": gain.measured}
            for text, gain in report.speeds.gains.items()
        },
    }


def _sizes_json(sizes: Totals | Usage) -> dict[str, float]:
    return {
        "weights_mib": mib(sizes.weights),
        "cache_mib": mib(sizes.cache),
        "compute_mib": mib(sizes.compute),
    }


def _to_text(report: Report) -> str:
    question, plan, speeds = report.question, report.verdict.plan, report.speeds
    lines = [f"{report.verdict.headline}. {report.verdict.reason}", ""]
    if report.pairing and not report.pairing.compatible:
        lines.insert(0, "These two models do not go together.")
    lines.append(f"{'Estimate':8}{'weights':>11}{'cache':>11}{'compute':>11}  speed")
    for role, model, usage, speed in (
        ("main", question.main, plan.main, speeds.main),
        ("draft", question.draft, plan.draft, speeds.draft),
    ):
        if model:
            totals = Totals.of(usage[each.id] for each in plan.used_devices if each.id in usage)
            sizes = "".join(
                f"{size_text(each):>11}" for each in (totals.weights, totals.cache, totals.compute)
            )
            lines.append(f"{role:8}{sizes}  {speed_text(speed)}  {model.label}")
    lines += ["", f"Placement: {where_text(plan)}."]
    if report.pairing:
        lines.append(f"Draft: {GRADES[report.pairing.grade].lower()}. {report.pairing.reason}")
    if speeds.main:
        lines += [
            f"With the draft, {text}: {gain_text(gain, speeds.main)}" for text, gain in speeds.gains.items()
        ]
    lines += [f"Note: {warning}" for warning in report.warnings]
    if report.advice:
        lines += ["", "Each of these works:"]
    for advice in report.advice:
        words = _changed_options(question, advice)
        how = f" ({shlex.join(words)})" if words else _HOW.get(advice.kind, "")
        lines.append(f"- {advice.text}{how}. {outcome_text(advice)}.")
    return "\n".join(lines)


_HOW = {
    "copy-only": " (leave out --draft)",
    "automatic": " (leave out the layer counts)",
    "cache": " (in the window's load settings)",
    "experts-on-cpu": " (in the window's load settings)",
}
