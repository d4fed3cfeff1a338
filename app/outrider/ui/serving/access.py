"""Where the API listens and whom it answers, as a form. The key is never stored."""

import os

from PySide6.QtWidgets import QFormLayout, QLineEdit, QSpinBox, QWidget

from outrider.api.settings import KEY_VARIABLE, ServeSettings
from outrider.service.preferences import Preferences


class AccessForm(QWidget):
    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._preferences, usual = preferences, ServeSettings()
        self.host = QLineEdit(placeholderText=f"{usual.host}: this computer only")
        self.port = QSpinBox(maximum=65535)
        self.port.setSpecialValueText("Any free one")
        self.port.setValue(min(max(preferences.get("api_port", usual.port), 0), 65535))
        self.key = QLineEdit(os.environ.get(KEY_VARIABLE, ""), placeholderText="None. It is not saved")
        self.key.setEchoMode(QLineEdit.EchoMode.PasswordEchoOnEdit)
        self.hosts = QLineEdit(placeholderText="Other names of this computer")
        self.origins = QLineEdit(placeholderText="None, or such as http://localhost:3000")
        self._texts = {"api_host": self.host, "api_hosts": self.hosts, "api_origins": self.origins}
        for name, box in self._texts.items():
            box.setText(preferences.get(name, ""))
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("&Listen on", self.host)
        form.addRow("&Port", self.port)
        form.addRow("API &key", self.key)
        form.addRow("Allowed &hosts", self.hosts)
        form.addRow("Allowed &web pages", self.origins)

    def settings(self) -> ServeSettings:
        """Raises `InputError`."""
        hosts, origins = (tuple(box.text().replace(",", " ").split()) for box in (self.hosts, self.origins))
        host = self.host.text().strip() or ServeSettings().host
        return ServeSettings(host, self.port.value(), self.key.text().strip(), hosts, origins)

    @property
    def lacks_its_key(self) -> bool:
        """It last served with a key, and has none now."""
        return self._preferences.get("api_has_key", False) and not self.key.text().strip()

    def remember(self) -> None:
        self._preferences.set("api_port", self.port.value())
        self._preferences.set("api_has_key", bool(self.key.text().strip()))
        for name, box in self._texts.items():
            self._preferences.set(name, box.text())
