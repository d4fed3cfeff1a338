import pytest

from outrider.ui import theme
from outrider.ui.workspace import Workspace


@pytest.fixture
def workspace(qapp, outrider_home):
    """A real workspace in an empty home. Its jobs and its engine end with the test."""
    theme.apply("light")
    workspace = Workspace()
    yield workspace
    workspace.close()
