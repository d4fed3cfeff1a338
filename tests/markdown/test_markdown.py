import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider.markdown import growing
from outrider.markdown.growing import MarkdownStream

CODE = "".join(f'def f{n}(x):\n    """Doc\n\n    {n}."""\n    return x + {n}  # add\n\n' for n in range(40))
FRAGMENTS = [
    *(
        "\n",
        "\n\n",
        "\r\n",
        " ",
        "   ",
        "    ",
        "word",
        "😀",
        "**",
        "`",
        "\\*",
        "&amp;",
        "<b>",
        "1. ",
        "- ",
        "> ",
    ),
    *("# ", "---", "```", "```py\n", "| a | b |\n", "|-|-|\n", "[x](https://example.org)", "x = 1\n\n" * 20),
]


def parse(text, step=None):
    stream = MarkdownStream()
    for end in range(0, len(text), step or len(text) or 1):
        stream.feed(text[:end])
    stream.feed(text)
    return stream.lines


def shown(text):
    return ["".join(span.text for span in line.spans) for line in parse(text)]


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join), st.integers(1, 9))
def test_streaming_ends_where_parsing_at_once_does(text, step):
    assert parse(text, step) == parse(text)


@pytest.mark.parametrize("indent", ["", "   "])
def test_a_long_fence_is_not_parsed_again(monkeypatch, indent):
    fence = "".join(indent + line for line in f"```python\n{CODE}```\n".splitlines(keepends=True))
    text = f"1. Like this:\n{fence}\nDone."
    expected, sizes, reader = parse(text), [], growing.Reader
    monkeypatch.setattr(
        growing, "Reader", lambda source, shift: sizes.append(len(source)) or reader(source, shift)
    )
    assert parse(text, 37) == expected
    assert max(sizes) < len(text) / 4
    code = [line for line in expected if line.kind == "code"]
    assert ["".join(span.text for span in line.spans) for line in code] == CODE.splitlines()
    assert all(line.spans[-1].styles == ("string",) for line in code[3::6])


@pytest.mark.parametrize(
    "text", ["on and " * 3000 + "on", "| n |\n|-|\n" + "| on |\n" * 150], ids=["prose", "table"]
)
def test_an_endless_block_is_broken_up_with_nothing_lost(text):
    lines = parse(text, 211)
    assert lines == parse(text)
    assert len(lines) >= 3
    spans = [span for line in lines for cell in (line.spans, *sum(line.rows[1:], ())) for span in cell]
    assert sum(span.text.count("on") for span in spans) == text.count("on")
    assert all(text.startswith(span.text, span.start) for span in spans)


def test_every_span_knows_its_place_in_the_source():
    text = "# Title\n\n1. a **1** [1](https://a.b/1) 1\n   ```py\n   x = 1\n   ```\n\n"
    text += "| 1 | 2 |\n|-|-|\n| 2 | 1 |\n"
    lines = parse(text)
    spans = [span for line in lines for span in line.spans]
    spans += [span for row in lines[-1].rows for cell in row for span in cell]
    assert all(text[span.start : span.start + len(span.text)] == span.text for span in spans)
    assert [span.start for span in spans] == sorted({span.start for span in spans})


@pytest.mark.parametrize(
    "text", ["Use List<T> here", "<img src='a.png'> <script>x</script>", "[1]: https://a.b"]
)
def test_html_and_definitions_stay_text(text):
    assert shown(text) == [text]


def test_only_web_links_are_links():
    (line,) = parse("[a](https://example.org) [b](notes.txt) [c](mailto:a@example.org)")
    assert [span.link for span in line.spans if span.link] == ["https://example.org"]
