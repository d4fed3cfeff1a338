import csv
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from outrider.errors import InputError
from outrider.measure.results import export, store
from outrider.measure.results.records import Evidence, Fork, Survey
from tests.support.races import SETUP, answer, duels, race, task, tuning

ON = answer(1, guesses=2, kept=1, draft=0.02)
RACE = race([ON], [answer(2)], forks=(Fork("on", 0, 1, Evidence("a", "b", 0.1, 0.2, False)),))
RESULTS = {"race": RACE, "kinds": Survey(SETUP, False, (RACE,)), "tune": tuning()}
every_kind = pytest.mark.parametrize("kind", RESULTS)


@every_kind
def test_a_result_comes_back_as_it_was_stored(kind):
    path = store.save(RESULTS[kind], "A title")
    assert store.stored_paths(kind) == [path]
    assert (store.load(path), store.title_of(path)) == (RESULTS[kind], "A title")


@every_kind
def test_a_json_export_opens_again(kind, tmp_path):
    export.export(RESULTS[kind], tmp_path / "out.json")
    assert store.load(tmp_path / "out.json") == RESULTS[kind]


@every_kind
def test_format_1_stays_readable(kind):
    assert store.load(Path(__file__).with_name("format-1") / f"{kind}.json") == RESULTS[kind]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"format":1', '"format":2'), "newer version"),
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1]", "damaged"),
        (lambda text: text.replace('"kept":1', '"kept":"1"'), "damaged"),
        (lambda text: text.replace('"kept":1', '"kept":9'), "damaged"),
    ],
)
def test_an_unreadable_file_is_explained_and_left_alone(change, message):
    path = store.save(RACE, "title")
    path.write_text(text := change(path.read_text()))
    with pytest.raises(InputError, match=message):
        store.load(path)
    assert store.title_of(path)
    assert path.read_text() == text


def mutations(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        kept = data[key]
        for data[key] in (None, 0, -1, [], "x"):
            yield
        data[key] = kept
        yield from mutations(kept)


@pytest.mark.parametrize("kind", ["race", "tune"])
def test_whatever_opens_can_be_shown(kind):
    path = store.save(RACE if kind == "race" else tuning(duels(1.2, 1.3)), "title")
    data, opened = json.loads(path.read_text()), 0
    for _ in mutations(data):
        path.write_text(json.dumps(data))
        with suppress(InputError):
            result = store.load(path)
            opened += all(write(result) for write in export.WRITERS.values())
    assert opened > 50


@pytest.mark.parametrize("text", ["=1+1", "+1", "- a list", "@sum", "\t=1", " =1"])
def test_csv_cells_stay_text(text, tmp_path):
    hostile = replace(RACE, task=task(text), setup=replace(SETUP, main_name="=cmd"))
    export.export(hostile, path := tmp_path / "race.CSV")
    with path.open(encoding="utf-8-sig", newline="") as file:
        off, on = csv.DictReader(file)
    assert (off["prompt"], off["main"]) == (f"'{text}", "'=cmd")
    assert (float(off["tokens_per_second"]), on["lane"], on["accepted"]) == (10, "on", "1")


def test_markdown_keeps_names_and_prompts_as_text():
    hostile = replace(RACE, task=task("```\n# out"), setup=replace(SETUP, main_name="<b>*a*|q4_0"))
    page = MarkdownIt("commonmark").enable("table").render(export.to_markdown(hostile))
    assert "&lt;b&gt;*a*|q4_0" in page
    assert "```\n# out\n</code>" in page
    assert "<td>10.0 tok/s</td>" in page


@every_kind
def test_every_format_marks_a_partial_result(kind):
    partial = replace(RESULTS[kind], partial=True)
    assert export.to_json(partial)["partial"] is True
    assert "Partial" in export.to_markdown(partial)
    assert "Partial" in export.to_text(partial)
    assert {row["partial"] for row in csv.DictReader(export.to_csv(partial).splitlines())} == {"True"}


def test_a_bad_destination_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="must end in"):
        export.export(RACE, tmp_path / "race.xlsx")
    with pytest.raises(InputError, match="Cannot write"):
        export.export(RACE, tmp_path / "file" / "race.md")
