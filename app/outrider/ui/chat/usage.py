"""How busy and how full the cards, the processor and the memory are, while it is in sight."""

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from outrider.fit.advice.verdict import short_name
from outrider.hardware import monitor
from outrider.service import jobs
from outrider.ui import theme
from outrider.ui.chat.meter import UsageMeter
from outrider.ui.widgets import ElidedLabel, Label, column, row
from outrider.units import GIB

_SAMPLE_SECONDS = 2


def readings(sample: monitor.Sample) -> list[tuple[str, str, float]]:
    """Each row's name, figure and fraction. What the driver does not report is left out."""
    rows = []
    for gpu in sample.gpus:
        name = short_name(gpu.name)
        if gpu.busy_percent is not None:
            rows.append((name, f"{gpu.busy_percent}% busy", gpu.busy_percent / 100))
        if gpu.used_bytes is not None and gpu.total_bytes:
            rows.append(_memory(f"{name} memory", gpu.used_bytes, gpu.total_bytes))
    rows.append(("CPU", f"{sample.cpu_percent:.0f}% busy", sample.cpu_percent / 100))
    return [*rows, _memory("RAM", sample.ram_used_bytes, sample.ram_total_bytes)]


def _memory(name: str, used: int, total: int) -> tuple[str, str, float]:
    return name, f"{used / GIB:.1f} of {total / GIB:.1f} GiB", used / total


def _watch(job: jobs.Job) -> None:
    monitor.sample()  # the processor's figure is since the sample before
    wait = 0.2
    while not job.cancel_event.wait(wait):
        job.report(monitor.sample())
        wait = _SAMPLE_SECONDS


class UsagePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[tuple[Label, Label, UsageMeter]] = []
        self._job = jobs.Job()
        self._box = column(spacing=theme.XS)
        self.setLayout(self._box)

    def show_sample(self, sample: monitor.Sample) -> None:
        values = readings(sample)
        while len(self.rows) < len(values):
            self.rows.append((ElidedLabel(role="small"), Label(role="small"), UsageMeter("")))
            name, figure, meter = self.rows[-1]
            self._box.addLayout(column(row(name, figure, grow=name), meter, spacing=2))
        for index, (name, figure, meter) in enumerate(self.rows):
            for widget in (name, figure, meter):
                widget.setVisible(index < len(values))
        for (name, figure, meter), (title, text, fraction) in zip(self.rows, values, strict=False):
            name.setText(title)
            figure.setText(text)
            meter.setAccessibleName(title)
            meter.show_shares({"other": fraction})

    def showEvent(self, event: QShowEvent) -> None:
        if not self._job.wanted:
            self._job = jobs.start(_watch, on_event=self.show_sample)

    def hideEvent(self, event: QHideEvent) -> None:
        self._job.abandon()
