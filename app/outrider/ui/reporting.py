"""Lets a job on files show its progress and be cancelled."""

from outrider.engine.events import Progress
from outrider.models.progress import Report
from outrider.ui.jobs import Job


def report_to(job: Job) -> Report:
    def report(label: str, fraction: float) -> None:
        job.check()
        job.report(Progress(label, fraction))

    return report
