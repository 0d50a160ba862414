"""Recording a measurement, and writing the docs' tables and chart from the records."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from docs import commands
from measuring import chart, cli, pages
from measuring.common import machine, records
from measuring.common.environment import ROOT
from measuring.common.records import Record
from measuring.common.table import Column, Table

TABLE = Table(
    "speed",
    [Column("Model"), Column("Time", " ms"), Column("Ratio", "x", ".2f")],
    [["a", 1234.5, 2], ["b", 0.12345, None]],
    "A note.",
)
RECORDED = {"speed": Record(TABLE, "a machine", "tools/measure speed")}


def page_with(request):
    return f"Before.\n\n<!-- measured: {request} -->\nOld.\n<!-- end -->\n\nAfter.\n"


@pytest.fixture
def docs(tmp_path, monkeypatch):
    """A copy of the docs, which tools/measure then reads and writes."""
    folder = shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.setattr(pages, "ROOT", tmp_path)
    monkeypatch.setattr(records, "FILE", folder / records.FILE.name)
    monkeypatch.setattr(chart, "FILE", folder / chart.FILE.name)
    return folder


def test_the_pages_and_the_chart_match_the_records():
    cli.main(["pages", "--check"])
    assert (ROOT / "docs/performance.md").read_text().count("<!-- measured:") >= 5


def test_each_recorded_command_can_be_run_again(tmp_path):
    for command in {record.command for record in records.load().values()}:
        assert commands.to_run(command, tmp_path) == []


def test_a_table_is_written_with_its_command_and_machine():
    rendered = pages.render(page_with("speed"), RECORDED)
    assert rendered == (
        "Before.\n\n<!-- measured: speed -->\n\n"
        "| Model |     Time | Ratio |\n"
        "| ----- | -------: | ----: |\n"
        "| a     | 1,234 ms | 2.00x |\n"
        "| b     | 0.123 ms |     - |\n\n"
        "From `tools/measure speed`, on a machine. A note.\n\n"
        "<!-- end -->\n\nAfter.\n"
    )
    assert pages.render(rendered, RECORDED) == rendered


def test_a_page_may_choose_columns_and_transpose():
    rendered = pages.render(page_with("speed; transposed; columns: Ratio"), RECORDED)
    assert "| Model |     a |  b |\n| ----- | ----: | -: |\n| Ratio | 2.00x |  - |\n\n" in rendered


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (page_with("absent"), "no record 'absent'"),
        (page_with("speed; columns: Size"), "no column 'Size'"),
        (page_with("speed; sorted"), "'sorted' is no option"),
        ("<!-- measured: speed -->\nText to keep.\n" + page_with("speed"), "has no '<!-- end -->'"),
    ],
)
def test_a_wrong_request_is_refused(page, message):
    with pytest.raises(ValueError, match=message):
        pages.render(page, RECORDED)


def test_a_measurement_goes_from_the_command_to_the_page(docs):
    before = records.load()
    command = "executor --only schedulers --seconds 0 --rounds 1"
    cli.main([*command.split(), "--record"])
    after = records.load()
    record = after.pop("schedulers")
    assert record.machine == machine.describe()
    assert record.command.endswith(f"tools/measure {command}")
    assert record.table.rows != before.pop("schedulers").table.rows and after == before

    with pytest.raises(SystemExit, match=r"Out of date: docs/performance\.md\. "):
        cli.main(["pages", "--check"])
    cli.main(["pages"])
    cli.main(["pages", "--check"])
    assert record.table.markdown() in (docs / "performance.md").read_text()


def test_a_variant_is_recorded_beside_the_plain_table(docs):
    assert records.add([TABLE], "a machine", "a command", "avx2") == ["speed-avx2"]
    assert records.load()["speed-avx2"] == Record(
        replace(TABLE, name="speed-avx2"), "a machine", "a command"
    )


def test_a_measurement_that_fails_is_not_recorded(docs, monkeypatch):
    def run(_):
        yield TABLE
        raise ValueError("the losses differ")

    monkeypatch.setattr("measuring.peers.comparison.run", run)
    with pytest.raises(SystemExit, match="tools/measure peers: the losses differ"):
        cli.main(["peers", "--record"])
    assert "speed" not in records.load()


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        ("serving /my/data/ --record --rounds 2", "serving DATA --rounds 2"),
        ("peers --peers jax --peers-python /my/python --variant avx2", "peers --peers jax"),
        ("commits main --data=/my/data --record", "commits main --data DATA"),
    ],
)
def test_the_recorded_command_has_the_settings_and_no_local_path(given, recorded, monkeypatch):
    monkeypatch.setattr(os, "environ", {"FLAGS_cpu_isa": "avx2", "HOME": "/my"})
    monkeypatch.setattr(os, "nice", lambda _: -15)
    line = records.command_line(given.split(), Path("/my/data"))
    assert line == f"FLAGS_cpu_isa=avx2 nice -n -15 tools/measure {recorded}"


def test_the_chart_has_a_bar_in_proportion_for_each_figure(tmp_path):
    file, bars = tmp_path / "chart.svg", {"faster": 2.0, "slower": 0.5}
    chart.draw(file, bars)
    drawn = file.read_bytes()
    svg = ElementTree.fromstring(drawn)
    assert {"faster", "2x", "slower", "0.5x"} <= {text.text for text in svg.findall(".//{*}text")}
    widths = []
    for path in svg.findall(".//{*}path[@clip-path]"):
        if "fill: #" in path.get("style"):
            xs = [float(word) for word in path.get("d").split() if not word.isalpha()][::2]
            widths.append(max(xs) - min(xs))
    assert widths == pytest.approx([4 * widths[1], widths[1]], rel=0.01)
    assert chart.shows(file, bars) and not chart.shows(file, bars | {"slower": 0.6})
    chart.draw(file, bars)
    assert file.read_bytes() == drawn


def test_the_chart_counts_paddle_where_it_is_the_fastest_peer():
    def record(title, *rows):
        return Record(Table("", [Column("Workload"), Column(title)], rows), "", "")

    recorded = {
        "training": record("vs fastest", ["mlp", 3], ["gpt", 2]),
        "training-paddle": record("vs Paddle", ["mlp", 1.5]),
    }
    assert list(chart.speedups(recorded).items()) == [("small GPT", 2), ("MLP", 1.5)]
