"""The menu bar, which is also where the shortcuts live."""

import sys
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu

from outrider.ui import help, theme
from outrider.ui.navigation import PAGES
from outrider.ui.widgets import add_action

if TYPE_CHECKING:
    from outrider.ui.main_window import MainWindow

_THEME_NAMES = {"system": "Follow the &system", "light": "&Light", "dark": "&Dark"}


def add_menus(window: "MainWindow") -> None:
    for title, fill in (("&File", _file), ("&Chat", _chat), ("&View", _view), ("&Help", _help)):
        menu = QMenu(title, window)
        fill(menu, window)
        window.menuBar().addMenu(menu)


def _file(menu: QMenu, window: "MainWindow") -> None:
    add_action(menu, "&New chat", window.chat_list.new_chat, "Ctrl+N")
    add_action(menu, "&Attach files…", window.on_chat(window.chat.composer.choose_files), "Ctrl+O")
    menu.addActions(window.chat_list.export_actions)
    menu.addSeparator()
    add_action(menu, "&Load the models", window.workspace.load, "Ctrl+L")
    add_action(menu, "&Unload the models", window.workspace.unload, "Ctrl+Shift+L")
    add_action(menu, "Local A&PI…", partial(_open_api, window))
    menu.addSeparator()
    add_action(menu, "&Quit", window.close, "Ctrl+Q").setMenuRole(QAction.MenuRole.QuitRole)


def _open_api(window: "MainWindow") -> None:
    from outrider.ui.serving.dialog import ApiDialog  # slow to import

    ApiDialog.of(window, window.workspace).present()


def _chat(menu: QMenu, window: "MainWindow") -> None:
    chat, chats = window.chat, window.chat_list
    add_action(menu, "&Stop", window.answering.stop, "Ctrl+.")
    add_action(menu, "Re&generate the last answer", window.on_chat(chat.regenerate_last), "Ctrl+R")
    add_action(menu, "&Edit the last message", window.on_chat(chat.transcript.edit_last), "Ctrl+E")
    add_action(menu, "System &prompt and sampling", window.on_chat(chat.side.edit_settings), "Ctrl+,")
    menu.addSeparator()
    add_action(menu, "&Find in this chat", window.find_text, "Ctrl+F")
    add_action(menu, "Search &all chats", chats.focus_search, "Ctrl+Shift+F")
    tab = "Meta" if sys.platform == "darwin" else "Ctrl"  # Cmd+Tab is the system's
    add_action(menu, "&Next chat", window.on_chat(partial(chats.step, 1)), f"{tab}+Tab")
    add_action(menu, "Pre&vious chat", window.on_chat(partial(chats.step, -1)), f"{tab}+Shift+Tab")
    menu.addActions([chats.pin_action, chats.rename_action, chats.delete_action, chats.undo_action])


def _view(menu: QMenu, window: "MainWindow") -> None:
    for number, name in enumerate(PAGES, 1):
        add_action(menu, name.title(), partial(window.show_page, name), f"Ctrl+{number}")
    menu.addSeparator()
    tint, side = window.chat.composer.tint, window.chat.side
    guesses = add_action(menu, "Show &guesses", tint.toggle, "Ctrl+G")
    panel = add_action(menu, "Side &panel", lambda: side.setVisible(side.isHidden()), "Ctrl+B")
    for action, state in ((guesses, tint.isChecked), (panel, lambda: not side.isHidden())):
        action.setCheckable(True)
        menu.aboutToShow.connect(lambda action=action, state=state: action.setChecked(state()))
    menu.addSeparator()
    size = window.chat.text_size
    larger = add_action(menu, "La&rger text", partial(size.step, 1))
    larger.setShortcuts([QKeySequence("Ctrl++"), QKeySequence("Ctrl+=")])
    add_action(menu, "S&maller text", partial(size.step, -1), "Ctrl+-")
    add_action(menu, "&Usual text size", size.reset, "Ctrl+0")
    menu.addSeparator()
    themes = QActionGroup(menu)
    for mode in theme.MODES:
        action = themes.addAction(add_action(menu, _THEME_NAMES[mode], partial(window.set_theme, mode)))
        action.setCheckable(True)
        action.setChecked(mode == window.theme_mode)


def _help(menu: QMenu, window: "MainWindow") -> None:
    add_action(menu, "&When a draft helps", lambda: help.when_a_draft_helps(window).show(), "F1")
    add_action(menu, "&Diagnostics", window.show_diagnostics)
    add_action(menu, "&About Outrider", lambda: help.about(window).show()).setMenuRole(
        QAction.MenuRole.AboutRole
    )
