import pytest

from outrider.errors import InputError
from outrider.text_files import MAX_BYTES, UnsureEncodingError, read_text

MIXED = "naïve = 'Željko 田中 😀'\nprint(naïve)\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((MIXED, each) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("plain = 1\nprint(plain)\n", "utf-16-le"),
        ("これは古い文字コードで保存された、ごく普通のテキストファイルです。\n", "cp932"),
        ("BMI,age\n22,40\n", "utf-8"),
        ("One page\n\fThe next\n", "ascii"),
        pytest.param("plain " * 50_000 + MIXED, "utf-8", id="late accent"),
        ("", "utf-8"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_reads_what_editors_save(tmp_path, text, encoding, line_end):
    path = tmp_path / "notes.txt"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name,price\nTea,£3\nCake,£5\n", "cp1252"),
        ("Größe der Übung: naïve café, £3.\0\nSecond line here.\n", "utf-8"),
        (MIXED, "utf-16-be"),
        ("item;temp\nA;20°C\nB;5µm\n", "cp1252"),
        ("Voilà un été très chaud à Besançon, où les élèves préfèrent la forêt à l'école.\n", "latin-1"),
        pytest.param(
            "This is the plain English of a long report.\n" * 500 + "Łódź\n", "cp1250", id="one name"
        ),
    ],
)
def test_a_doubtful_encoding_has_to_be_named(tmp_path, text, encoding):
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    with pytest.raises(UnsureEncodingError, match=r"a\.csv .*--encoding"):
        read_text(path)
    assert read_text(path, encoding) == text


def test_a_bad_byte_in_utf_8_is_asked_about_and_costs_only_itself(tmp_path):
    (path := tmp_path / "a.txt").write_bytes((MIXED * 9).encode() + b"\xff" + MIXED.encode())
    with pytest.raises(UnsureEncodingError):
        read_text(path)
    assert read_text(path, "utf-8") == MIXED * 9 + "\ufffd" + MIXED


@pytest.mark.parametrize(("word", "encoding"), [("ok", "ascii"), ("✓", "utf-8"), ("✓", "utf-16")])
def test_a_coloured_log_is_its_text(tmp_path, word, encoding):
    line = f"\x1b[?25l\x1b[1;31mERROR\x1b(B\x1b[m\x1b[K \x1b]8;;file:///a\x1b\\{word}\x1b]8;;\a\n"
    (tmp_path / "a.log").write_bytes((line * 20).encode(encoding))
    assert read_text(tmp_path / "a.log") == f"ERROR {word}\n" * 20


@pytest.mark.parametrize(
    "data",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
        b"\0" * 64,
        b"GGUF\3\0\0\0" + bytes(range(256)),
        b"MZ\x90\0\3\0\0\0" + bytes(range(256)),
    ],
)
def test_refuses_binary(tmp_path, data):
    path = tmp_path / "thing.txt"
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"thing\.txt is not a text file"):
        read_text(path)


def test_a_cut_last_character_costs_only_itself(tmp_path):
    (tmp_path / "app.log").write_bytes((MIXED + "田").encode()[:-1])
    assert read_text(tmp_path / "app.log") == MIXED + "\ufffd"


def test_names_other_causes(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read_text(tmp_path)
    with pytest.raises(InputError, match="Cannot read"):
        read_text(tmp_path / "missing.txt")
    (tmp_path / "huge.txt").write_bytes(b"a" * (MAX_BYTES + 1))
    with pytest.raises(InputError, match="too large"):
        read_text(tmp_path / "huge.txt")
