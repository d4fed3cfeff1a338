import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from outrider.chat.conversation import Attachment
from outrider.chat.export import to_markdown
from tests.support.chats import make_chat

VIEWERS = MarkdownIt("commonmark"), MarkdownIt("commonmark").enable("table")
SOUP = [
    *"\n\n `\\|<>[]()!",
    "\n\n",
    "    ",
    "```",
    "- ",
    "> ",
    "|-|-|\n",
    "<b>",
    "</b>",
    "<!--",
    "<?",
    "<div",
    "a",
]


@pytest.mark.parametrize(
    "text",
    [
        "Is List<String> right?\n<!-- my page starts so",
        "<script>\n\nalert(1)",
        "<img src=x\nonerror=y> &lt; &#60;",
        r"\<word\> and \\<b>",
    ],
)
def test_html_shows_as_it_was_written_wherever_it_stands(text):
    chat = make_chat(text, f"<think>{text}</think>{text}")
    chat.system, chat.turns[0].attachments = text, (Attachment("<i>.txt", "<p>"),)
    page = html.unescape(re.sub("<[^>]*>", "", VIEWERS[0].render(to_markdown(chat))))
    for word in re.findall(r"[<&][^\s\\]+", text):
        assert page.count(word) == 5  # the title too
    assert "<i>.txt:\n<p>" in page


def test_code_links_and_signs_are_left_as_they_are():
    text = "`List<T>`, a < b, $a<b$ and <https://a.b>\n\n```html\n<b>&lt;</b>\n```\n\n    <i>"
    assert text in to_markdown(make_chat("Title", text))


@settings(max_examples=200, deadline=None, database=None, derandomize=True)
@given(st.lists(st.sampled_from(SOUP), max_size=25).map("".join))
def test_no_text_becomes_html_or_an_image(text):
    exported = to_markdown(make_chat(text, f"<think>{text}</think>{text}"))
    for viewer in VIEWERS:
        found = {each.type for token in viewer.parse(exported) for each in token.children or [token]}
        assert not found & {"html_block", "html_inline", "image"}
