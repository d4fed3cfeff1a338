"""The Fit page's two tables, as rows of text."""

from outrider.fit.advice.figures import MemoryTotals, logged_usage
from outrider.fit.advice.report import FitReport
from outrider.fit.advice.wording import gain_text, saved_caches_text, speed_text
from outrider.fit.estimate.plan import Plan, overhead
from outrider.records import Loaded
from outrider.units import size_text

Rows = list[list[str]]

_PARTS = {"weights": "Weights", "cache": "Cache", "compute": "Compute buffer", "total": "Total"}


def memory_rows(plan: Plan, loaded: Loaded | None) -> Rows:
    """A heading, then a row for each part, summed over the devices in use. With `loaded`, measured too."""
    used = [device.id for device in plan.used_devices]
    columns = []
    for name, usage, logged in (
        ("Main", plan.main, loaded and loaded.main),
        ("Draft", plan.draft, loaded and loaded.draft),
    ):
        if usage:
            columns.append((f"{name}\nestimate" if loaded else name, usage))
        if usage and logged:
            columns.append((f"{name}\nmeasured", logged_usage(logged)))
    totals = [MemoryTotals.of(usage[key] for key in used if key in usage) for _, usage in columns]
    rows = [["", *(name for name, _ in columns)]]
    rows += [[label, *(size_text(getattr(each, part)) for each in totals)] for part, label in _PARTS.items()]
    return rows


def memory_footnote(plan: Plan) -> str:
    cards, host = [each for each in plan.used_devices if each.kind != "host"], plan.devices[-1]
    parts = [f"{size_text(overhead(cards[0]))} of driver overhead on each card"] if cards else []
    if host in plan.used_devices:
        parts.append(f"{size_text(overhead(host))} of headroom in system memory")
    else:
        parts.append(f"{size_text(plan.need(host) - overhead(host))} in system memory")
    return f"Besides these: {', and '.join(parts)}. {saved_caches_text(plan)}"


def speed_rows(report: FitReport) -> Rows:
    speeds = report.speeds
    rows = [["Main alone", speed_text(speeds.main)]]
    if report.question.draft:
        rows.append(["Draft alone", speed_text(speeds.draft)])
    if speeds.main:
        rows += [[f"Together, {text}", gain_text(gain, speeds.main)] for text, gain in speeds.gains.items()]
    return rows
