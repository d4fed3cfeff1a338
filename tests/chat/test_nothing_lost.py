"""Whatever is not clearly markup is shown."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from outrider.chat.export import to_markdown
from outrider.markdown import growing
from outrider.markdown.growing import MarkdownStream, PlainStream
from outrider.markdown.lines import LONGEST
from outrider.markdown.typesetting import typeset
from tests.support.chats import make_chat

generated = settings(max_examples=200, deadline=None, database=None, derandomize=True)

LITERALS = r"""
2*3*4 a*b*c 2**8 x**2+y**2 (a+b)*(c+d)*e f(*args,**kwargs) *.py *.txt src/**/*.c char* A* x^*
__init__ __name__ snake_case_name _private_name x_1 a_{ij} C:\Users\*.txt \\server\share ^\d+\.\d*$
¯\_(ツ)_/¯ &amp; &lt;b&gt; <T> <br> <a@b.c> t[i](x) [a](notes.md) $5 $10.50 $5-$10 US$3 5$ $HOME/$USER
~5 ~/x ***-**-1234 ****1234 长*宽*高 C# >=5 /*c*/ a\,b \[1\] ${a}${b}
"""
FORMULAS = [r"$a*b*c$", r"\(|x|_1\)", r"$$a \\ b$$", r"\[x^* - y^*\]", r"$ \|v\| $", r"$2_i + 3_j$"]
MARKED = {"**bold**": "bold", "*it*": "it", "`a|b*`": "a|b*", "~~old~~": "old", "[w](https://a.b)": "w"}
PLACES = [
    *("So {}", "## So {}", "- So {}", "> So {}", "1. Thus\n   > - So {}"),
    *("| So {} |\n|-|", "| Thus |\n|-|\n| Thus | So {} |"),
]
SOUP = [
    *"\n\n\n   *_`$\\|>-+#[]()<&;=~!:.{}^a1文ש😀\t",
    *(
        "\n\n",
        "    ",
        "**",
        "$$",
        "```",
        "```md\n",
        "~~~",
        "\\[",
        "\\]",
        "\\(",
        "\\)",
        "1. ",
        "- ",
        "> ",
        "# ",
    ),
    *("|-|-|\n", "| b | c |\n", "---\n", "word", "](x)", '](x "title")', "> " * 30, "- " * 60),
]


def parse(text, step=None, stream=MarkdownStream):
    stream = stream()
    for end in range(0, len(text), step or len(text) or 1):
        stream.feed(text[:end])
    stream.feed(text)
    return stream.lines


def spans(line):
    return [*line.spans, *(span for row in line.rows for cell in row for span in cell)]


def shown(text, step=None):
    return [" ".join(filter(None, [line.marker, joined(spans(line))])) for line in parse(text, step)]


def joined(spans):
    return "".join(span.text for span in spans)


def styled(text, *styles):
    return [span.text for line in parse(text) for span in spans(line) if {*styles} & {*span.styles}]


@generated
@given(
    st.lists(st.sampled_from([*LITERALS.split(), *FORMULAS, *MARKED]), min_size=1, max_size=6),
    st.sampled_from(PLACES),
)
def test_only_markup_is_taken_out(words, place):
    expected = " and ".join(MARKED.get(word, word) for word in words)
    if "|" in place:
        expected = expected.replace("<br>", "\n")
    text = place.format(" and ".join(words) + " end")
    assert shown(text)[-1].endswith(f"So {expected} end")
    assert styled(text, "math", "display") == [word for word in words if word in FORMULAS]


@generated
@given(st.lists(st.sampled_from(SOUP), max_size=30).map("".join), st.integers(1, 9))
def test_any_text_keeps_its_letters_and_signs_however_it_arrives(text, step):
    def letters(text):
        return Counter(re.findall(r"[^\W_]|[😀^{}<&;!()\[\]]", text))

    assert not letters(text) - letters("".join(shown(text)))
    assert parse(text, step) == parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "y = x^2\n- 4x\n+ 3",
        "F\n=\nma",
        ">>> print(1)",
        "make \\\nall",
        '[a](https://a.b "why")',
        "It is $5 or $6, and $$ means dear while $$ does not.",
        "价格$5，运费$3。",
        "5 $ + 3 $ = 8 $",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert "\n".join(shown(text)) == text
    assert not styled(text, "math", "display")


@pytest.mark.parametrize("opener, closer", [("$$", "$$"), (r"\[", r"\]"), (r"\begin{align}", r"\end{align}")])
@pytest.mark.parametrize("first, prefix", [("", ""), ("We get ", ""), ("1. ", "   "), ("> ", "> ")])
def test_a_formula_over_several_lines_is_one_formula(opener, closer, first, prefix):
    formula = f"{opener}\ny\n=\nx^2\n- 4x\n\n+ 3\n> 0\n{closer}"
    text = first + formula.replace("\n", "\n" + prefix) + "\n\n- after"
    assert styled(text, "display") == [formula]
    assert shown(text, 1) == shown(text)
    assert shown(text)[-1] == "• after"


@pytest.mark.parametrize(
    ("text", "bold"),
    [
        ("**提示：**请", "提示："),
        ("これは**「設定」**を", "「設定」"),
        ("**모델(Model)**은", "모델(Model)"),
        ("用Python**（推荐）**写", "（推荐）"),
        ("**Note:**see", "Note:"),
        ("**H**ypertext", "H"),
        ("(**$5**), ***both***", "$5both"),
        ("**f(x)**: **`a`**/**b**", "f(x)ab"),
        ("__two words__", "two words"),
    ],
)
def test_bold_as_models_write_it(text, bold):
    assert "".join(styled(text, "strong")) == bold


def test_a_table_is_as_wide_as_its_widest_row():
    (table, after) = parse("| a | b |\n|-|\n| $5 | $6 | c \\| d |\n| `x || y` |\nAfter.")
    assert [list(map(joined, row)) for row in table.rows] == [
        ["a", "b", ""],
        ["$5", "$6", "c | d"],
        ["x || y", "", ""],
    ]
    assert joined(after.spans) == "After."


@pytest.mark.parametrize(
    "inner", ["```sh\n" + "make\n" * 200 + "```", "Run:\n```\nmake\n```"], ids=["long", "bare"]
)
def test_a_markdown_fence_holds_fences(inner):
    lines = parse(f"```markdown\n{inner}\nEnd.\n```\nAfter.", 23)
    assert [joined(line.spans) for line in lines if line.kind == "code"] == [*inner.split("\n"), "End."]
    assert lines[-1].kind == "text"


@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ("1. Items\n", "   - on and\n"),
        ("", "> on and\n>\n"),
        ("", "> on and\n"),
        ("10. a\n    > ```\n", "    > on\n"),
        ("- a\n\n  | a |\n  |-|\n", "  | on and so forth |\n"),
        ("", "    on and\n"),
        ("> - ", "on"),
        ("```md\n", "```on\non:\n"),
        ("# ", "on"),
        ("```\n", "on"),
        ("| a |\n|-|\n| ", "on"),
        ("$$\n", "on\n"),
        ("", "[on"),
        ("- " * 60, "on "),
    ],
)
def test_an_endless_block_is_parsed_in_bounded_pieces(monkeypatch, head, unit):
    sizes, reader = [], growing.Reader
    monkeypatch.setattr(growing, "Reader", lambda *given: sizes.append(len(given[0])) or reader(*given))
    text = head + unit * (3 * LONGEST // len(unit))
    lines = parse(text, 1499)
    assert max(sizes) < LONGEST + 2000
    assert "".join(joined(spans(line)) for line in lines).count("on") == text.count("on")
    assert lines[-1].indent == parse(head + unit * 2)[-1].indent


def test_plain_text_is_whole_in_bounded_lines():
    text = "**a**\n\n" + "x" * 12_000 + "\n" + "so on " * 2000 + "\n"
    lines = parse(text, 777, PlainStream)
    assert "".join("\n" * (not line.joined) + joined(line.spans) for line in lines) == "\n" + text
    assert max(len(joined(line.spans)) for line in lines) == LONGEST


@pytest.mark.parametrize(
    "latex",
    [r"\unknown{x}", r"\frac{1}{", "a}b", r"\text{你好}", r"\begin{tikzcd}a\end{tikzcd}", r"\def\a{\a\a}\a"],
)
def test_what_would_be_drawn_wrongly_is_not_typeset(latex):
    assert typeset(latex, True) is None


@pytest.mark.parametrize(
    "latex", [r"\text{50\% of max\_len}", r"\binom{n_{1}}{k_{2}}", r"1+\frac{1}{" * 15 + "x" + "}" * 15]
)
def test_escapes_and_nesting_are_typeset(latex):
    assert typeset(latex, True)


def test_a_per_cent_sign_hides_nothing():
    assert typeset("50% + x", False) == typeset(r"50\% + x", False) != typeset("50", False)


@pytest.mark.parametrize("cut_short", ["```py\nx = 1", "~~~~\n~~~", "- a\n  ```\n  b", "```\nwhole\n```"])
def test_an_export_closes_an_open_fence(cut_short):
    exported = to_markdown(make_chat(cut_short, cut_short, "Next", "Last"))
    tokens = MarkdownIt().parse(exported)
    assert sum(token.type == "fence" for token in tokens) == 2
    assert sum(token.type == "heading_open" for token in tokens) == 5
