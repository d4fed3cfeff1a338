from contextlib import closing

from outrider.engine import cache_folder
from outrider.service.preferences import Preferences
from outrider.service.workspace import Workspace
from outrider.ui.model_bar.disk_caches import DiskCaches
from outrider.units import GIB, MIB


def store_a_cache():
    cache_folder.make("chat")
    (cache_folder.folder_of("chat") / "any.zip").write_bytes(bytes(2 * MIB))


def test_the_caches_on_disk_are_shown_cleared_and_switched_off(qtbot):
    with closing(Workspace(Preferences(read_only=True))) as workspace:
        store_a_cache()
        qtbot.addWidget(card := DiskCaches(workspace))
        assert card.used.text() == "2.0 MiB in use" and workspace.on_disk("chat").limit == 8 * GIB
        card.clear_button.click()
        assert card.used.text() == "Nothing stored" and not cache_folder.root().exists()
        store_a_cache()
        card.limit.setValue(0)
        assert cache_folder.size() == 0 and workspace.on_disk("chat") is None
        assert workspace.preferences.get("cache_disk_gib", 8) == 0
