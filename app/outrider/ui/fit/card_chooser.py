"""Which hardware the Fit page answers for: this machine, or cards that the user may not own."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QSpinBox, QWidget

from outrider.hardware.cards import TableCard, card_table, custom_card, imagine
from outrider.hardware.device import Device
from outrider.ui.fit.naming import named
from outrider.ui.widgets import Label, row

_MINE, _CUSTOM, _SUGGESTED = "This machine", "A card of any size", "This machine and one more card"


class CardChooser(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._suggested: tuple[Device, ...] = ()
        self.card = named("Hardware", QComboBox(maxVisibleItems=16))
        self.card.addItems([_MINE, _CUSTOM])
        self.card.insertSeparator(2)
        for card in card_table():
            self.card.addItem(card.name if "GB" in card.name else f"{card.name} ({card.gib:g} GB)", card)
        self.gib = QDoubleSpinBox(minimum=1, maximum=1024, value=16, decimals=1, suffix=" GiB")
        self.gib.setAccessibleName("Card memory")
        self.count = named("Number of cards", QSpinBox(minimum=1, maximum=8, prefix="× "))
        self.setLayout(row(Label("Answer for", "muted"), self.card, self.gib, self.count))
        self._show()
        for signal in (self.card.currentIndexChanged, self.gib.valueChanged, self.count.valueChanged):
            signal.connect(self._announce)

    def cards(self) -> tuple[Device, ...]:
        """Empty for this machine."""
        text = self.card.currentText()
        if text in (_MINE, _SUGGESTED):
            return self._suggested if text == _SUGGESTED else ()
        card: TableCard = self.card.currentData() or custom_card(self.gib.value())
        return imagine([card] * self.count.value())

    def add_card(self, cards: tuple[Device, ...]) -> None:
        """Follow the advice to add one, which gives these cards."""
        if self.card.currentText() not in (_MINE, _SUGGESTED):
            self.count.setValue(len(cards))
            return
        self._suggested = cards
        if self.card.findText(_SUGGESTED) < 0:
            self.card.insertItem(1, _SUGGESTED)
        self.card.setCurrentIndex(1)
        self._announce()

    def _announce(self) -> None:
        self._show()
        self.changed.emit()

    def _show(self) -> None:
        self.gib.setVisible(self.card.currentText() == _CUSTOM)
        self.count.setVisible(self.card.currentText() not in (_MINE, _SUGGESTED))
