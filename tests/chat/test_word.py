import io
import zipfile

import pytest

from outrider.chat.attachments.word import word_text
from tests.support.documents import word


def read(body, **parts):
    return word_text(word(body, **parts), "a.docx", bool).removesuffix("\n")


def tag(name, inside="", /, **attributes):
    written = "".join(f' w:{key}="{value}"' for key, value in attributes.items())
    return f"<w:{name}{written}>{inside}</w:{name}>"


def r(text, look=""):
    return tag("r", tag("rPr", look) + (text if text.startswith("<") else tag("t", text)))


def p(*runs, look=""):
    return tag("p", tag("pPr", look) + "".join(each if each.startswith("<") else r(each) for each in runs))


def field(code, *result):
    steps = [r(tag("fldChar", fldCharType=each)) for each in ("begin", "separate", "end")]
    halves = "".join(r(tag("instrText", each)) for each in (code[:4], code[4:]))
    return steps[0] + halves + "".join(steps[1] + r(each) for each in result) + steps[2]


def shade(fill):
    return tag("shd", val="clear", fill=fill)


def style(key, inside, kind="paragraph"):
    return tag("style", tag("name", val=key) + inside, type=kind, styleId=key)


UP, DOWN = tag("vertAlign", val="superscript"), tag("vertAlign", val="subscript")
HIDDEN, WHITE = tag("vanish"), tag("color", val="FFFFFF")
BLACK = tag("color", val="000000")
PICTURE = tag("drawing", '<wp:inline><wp:docPr descr="A&#10;cat"/><a:blip/></wp:inline>')
FRACTION = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
CHOICES = tag("ddList", tag("result", val=1) + tag("listEntry", val="No") + tag("listEntry", val="Yes"))
STYLES = (
    style("Secret", tag("rPr", HIDDEN))
    + style("Heir", tag("basedOn", val="Secret"))
    + style("Power", tag("rPr", UP), "character")
    + style("Loop", tag("basedOn", val="Loop"))
    + style("heading 2", "")
)


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (p("10", r("6", UP), " and 10", r("-", UP), r("3", UP)), "10^6 and 10^{-3}"),
        (p("H", r("2", DOWN), "O"), "H_{2}O"),
        (p("5 ", field('SYMBOL 109 \\f "Symbol" \\s 12'), "g"), "5 μg"),
        (p("5", tag("fldSimple", instr="SYMBOL 0xB1 \\f Symbol"), "1"), "5±1"),
        (p(field("EQ \\f(1,2)"), field("MACROBUTTON None  Name "), field("PAGE", "4")), "[Equation]Name4"),
        (p("A", field("SYMBOL 65", "B"), field('XE "index"')), "AB"),
        (p("A", r("B", tag("highlight", val="black")), r("C", tag("highlight", val="yellow"))), "AC"),
        (p("A", r("B", WHITE + shade("FFFFFF")), r("C", WHITE + shade("auto"))), "A"),
        (p(r("A", WHITE + shade("auto")), "B", r("C", BLACK), look=shade("000000")), "AB"),
        (p("10", r("6", tag("rStyle", val="Power"))), "10^6"),
        (p("10", r("6", tag("position", val=8))), "10^6"),
        (p(r("500", tag("strike")), "450 ", r("9 ", tag("dstrike")), "8"), "~~500~~450 ~~9~~ 8"),
        (p("5 ", r(tag("sym", font="Symbol", char="F057"))), "5 Ω"),
        (
            p(r("a\uf062", tag("rFonts", ascii="Symbol")), r(tag("sym", font="Odd", char="F021"))),
            "αβ[Symbol]",
        ),
        (p("A", r("B", HIDDEN), r(PICTURE, HIDDEN), r("C", tag("vanish", val=0))), "AC"),
        (p("A", r("B", tag("vanish", val=0)), look=tag("pStyle", val="Heir")), "B"),
        (p("A", r("B", WHITE), r("C", WHITE + tag("shd", fill="000000"))), "AC"),
        (p("A", look=tag("pStyle", val="Loop")) + p("B", look=tag("pStyle", val="heading 2")), "A\n## B"),
        (p(tag("moveFrom", r("A")), tag("del", r("B")), tag("ins", r("C")), tag("moveTo", r("A"))), "CA"),
        (p("A", look=tag("rPr", tag("del"))) + p("B"), "AB"),
        (
            p("Table ", tag("fldSimple", r("3"), instr="SEQ"), tag("hyperlink", r("!"), anchor="x")),
            "Table 3!",
        ),
        (p("1", r(tag("cr")), "2", r(tag("ptab")), "3", r(tag("noBreakHyphen")), "4"), "1\n2\t3-4"),
        (p("Agreed: ", r(tag("fldChar", tag("ffData", CHOICES), fldCharType="begin"))), "Agreed: Yes"),
        (p(r(tag("fldChar", tag("ffData", tag("checkBox", tag("checked"))))), " Paid"), "[x] Paid"),
        (p(r(tag("ruby", tag("rt", r("た")) + tag("rubyBase", r("田"))))), "田(た)"),
        (p("See ", r(PICTURE), " here"), "See [Picture: A cat] here"),
        (p("Share: ", f"<m:oMathPara><m:oMath>{FRACTION}</m:oMath></m:oMathPara>"), "Share: [Equation]"),
        (p("<m:oMath><m:r><m:t>x=1</m:t></m:r></m:oMath>"), "[Equation: x=1]"),
        (p("A") + tag("altChunk"), "A\n[Embedded document]"),
    ],
    ids=lambda each: "" if each.startswith("<") else None,
)
def test_a_line_says_what_the_page_shows(body, shown):
    assert read(body, styles=STYLES) == shown


@pytest.mark.parametrize("fallback", [True, False])
def test_a_text_box_is_given_once(fallback):
    box = tag("txbxContent", p(r("Boxed", WHITE)))
    older = f"<mc:Fallback>{tag('pict', box)}</mc:Fallback>" * fallback
    newer = f"<mc:Choice>{tag('drawing', f'<wp:anchor>{box}</wp:anchor>')}</mc:Choice>"
    body = p("A ", r(f"<mc:AlternateContent>{newer}{older}</mc:AlternateContent>")) + p("B")
    assert read(body) == "A [Text box]\nBoxed\nB"


def test_every_value_stays_in_its_column():
    def cell(text, look=""):
        return tag("tc", tag("tcPr", look) + p(text))

    two, top, under = tag("gridSpan", val=2), tag("vMerge", val="restart"), tag("vMerge")
    rows = [
        cell("a|b") + cell("") + cell("c", top),
        cell("d", two + top) + cell("", under),
        cell("", two + under) + cell("e"),
        tag("trPr", tag("del")) + cell("deleted"),
        tag("trPr", tag("gridBefore", val=1)) + cell("f") + tag("sdt", tag("sdtContent", cell("g"))),
    ]
    assert read(tag("tbl", tag("bookmarkStart", name="x").join(tag("tr", each) for each in rows))) == (
        "| a\\|b |  | c |\n"
        "| d | [merged left] | [merged above] |\n"
        "| [merged above] | [merged above] | e |\n"
        "|  | f | g |"
    )


def test_lists_have_the_numbers_that_word_gives_them():
    def level(depth, form, pattern, start=1):
        inside = tag("start", val=start) + tag("numFmt", val=form) + tag("lvlText", val=pattern)
        return tag("lvl", inside, ilvl=depth)

    def listed(key, depth=0):
        return tag("numPr", tag("ilvl", val=depth) + tag("numId", val=key))

    clauses = (
        level(0, "upperRoman", "%1.", 9) + level(1, "decimal", "%1.%2") + level(2, "lowerLetter", "(%3)")
    )
    restart = tag("lvlOverride", tag("startOverride", val=1), ilvl=0)
    numbering = (
        tag("abstractNum", clauses, abstractNumId=0)
        + tag("abstractNum", level(0, "bullet", "\uf0b7"), abstractNumId=1)
        + tag("num", tag("abstractNumId", val=0), numId=1)
        + tag("num", tag("abstractNumId", val=0) + restart, numId=2)
        + tag("num", tag("abstractNumId", val=1), numId=3)
    )
    clause = tag("pStyle", val="Clause")
    lines = [
        (listed(1), "IX. x"),
        (listed(1, 1), "  IX.1 x"),
        (listed(1, 2), "    (a) x"),
        (listed(3), "- x"),
        (listed(1, 2), "    (b) x"),
        (clause + listed(0), "x"),
        (clause, "X. x"),
        (listed(1, 1), "  X.1 x"),
        (listed(2), "I. x"),
        (listed(2), "II. x"),
    ]
    unseen = p(r("x", HIDDEN), look=listed(1) + tag("rPr", HIDDEN))
    body = unseen + "".join(p("x", look=look) for look, _ in lines)
    text = read(body, numbering=numbering, styles=style("Clause", tag("pPr", listed(1))))
    assert text.split("\n") == [shown for _, shown in lines]


def test_a_heading_that_runs_in_keeps_its_number():
    level = tag("lvl", tag("start", val=1) + tag("lvlText", val="%1."))
    numbering = tag("abstractNum", level, abstractNumId=1) + tag("num", tag("abstractNumId", val=1), numId=1)
    listed, separator = tag("numPr", tag("numId", val=1)), tag("rPr", HIDDEN + tag("specVanish"))
    body = p("Term. ", look=listed + separator) + p("One year.") + p("Fees", look=listed)
    assert read(body, numbering=numbering) == "1. Term. One year.\n2. Fees"


def test_notes_and_the_margins_that_show_follow_the_text():
    margins = (
        '<w:headerReference w:type="first" r:id="header"/><w:footerReference w:type="default" r:id="footer"/>'
    )
    references = (r(tag(f"{kind}Reference", id=7), UP) for kind in ("footnote", "endnote", "comment"))
    text = read(
        p("10", *references) + tag("sectPr", margins),
        footnotes=tag("footnote", p("Net", r("!", HIDDEN)), id=7) + tag("footnote", p("Unused"), id=8),
        endnotes=tag("endnote", p("Last"), id=7),
        comments=tag("comment", p("Why?"), id=7, author="Ann"),
        header=p("For a title page that is switched off"),
        footer=p("Draft"),
    )
    assert text == (
        "10[^1][^end1][^comment1]\n\n[Footer]\nDraft\n\n[^1]: Net\n\n[^end1]: Last\n\n[^comment1]: Ann: Why?"
    )


def test_strict_open_xml_reads_the_same():
    usual = zipfile.ZipFile(io.BytesIO(word(p("10", r("6", UP), r("7", HIDDEN)))))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as strict:
        for name in usual.namelist():
            xml = usual.read(name).replace(b"schemas.openxmlformats.org", b"purl.oclc.org/ooxml")
            strict.writestr(name, xml.replace(b"/2006/", b"/"))
    assert word_text(file.getvalue(), "a.docx", bool) == "10^6\n"
