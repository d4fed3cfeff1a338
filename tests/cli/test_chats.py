import json

from outrider.cli.main import main
from tests.support.chats import make_chat, save_chats


def test_lists_nothing_and_makes_nothing_in_an_empty_home(capsys, outrider_home):
    assert main(["chats", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"chats": []}
    assert not outrider_home.exists()


def test_lists_the_newest_first(capsys):
    save_chats(make_chat("Older"), make_chat("Newer 😀", "An answer"))
    assert main(["chats", "--json"]) == 0
    newer, older = json.loads(capsys.readouterr().out)["chats"]
    assert (newer["title"], older["title"]) == ("Newer 😀", "Older")
    messages = [(each["role"], each["content"]) for each in newer["messages"]]
    assert messages == [("user", "Newer 😀"), ("assistant", "An answer")]
    assert main(["chats"]) == 0
    assert capsys.readouterr().out.splitlines()[1].endswith("2  Newer 😀")
