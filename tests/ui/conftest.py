import pytest

from outrider.ui import theme
from outrider.ui.workspace import QtWorkspace


@pytest.fixture
def workspace(qapp, outrider_home):
    """A real workspace in an empty home. Its jobs and its engine end with the test."""
    theme.apply("light")
    workspace = QtWorkspace()
    yield workspace
    workspace.close()


def pytest_itemcollected(item):
    # The offscreen platform remarks on each window-manager feature that it lacks.
    item.add_marker(pytest.mark.qt_log_ignore("This plugin does not support", extend=True))


@pytest.fixture
def open_user(qapp):
    """Opens the real window, and gives someone to use it."""
    from tests.support.window import User

    users = []

    def start(settings=None):
        users.append(User(settings))
        return users[-1]

    yield start
    for user in users:
        user.close()
