import json
import random
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from click.testing import CliRunner

from clgen.cli.group import clgen
from clgen.config import config
from clgen.report import charts, summary
from clgen.selection.keys import device_key
from tuning_db import Database, DatabaseWarning, DeviceKey, Measurement, ProblemKey, Status, Winner

GPU = DeviceKey("Absent GPU", "1.0", "")
HOSTILE = "\"'></title></svg></pre><script>alert(1)</script><img src=x onerror=y>&amp;${1/0}{0}%s"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text = source, [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "database_path", tmp_path / "tuning.db")
    with Database(config.database_path) as opened:
        yield opened


def run(*arguments):
    return CliRunner().invoke(clgen, ["report", *map(str, arguments)], catch_exceptions=False)


def report(database, *arguments):
    file = database.path.with_name("report.html")
    result = run("-o", file, *arguments)
    assert result.exit_code == 0, result.output
    return Page(file.read_text("utf-8"))


def key(name="gemm", size=64, template="abcdef12"):
    return ProblemKey(name, template, f"{name} dtype", "all", (size,), str(size), f"{name} of {size}")


def fill(database, device=GPU, name="gemm"):
    trials = [(64, 1, 400), (64, 2, 500), (128, 1, 200), (256, 4, 50), (256, 2, 100)]
    for group_size, items, time_us in trials:
        settings = {"group_size": group_size, "items_per_thread": items}
        database.record(device, key(name), Measurement(settings, Status.ok, time_us))
    wrong = {"group_size": 256, "items_per_thread": 4}
    database.record(device, key(name), Measurement(wrong, Status.wrong, None, f"{name} message"))
    database.store_winner(Winner(device, key(name), settings, 400, 100, 50_000_000, 1_000_000))
    database.store_roofline(device, 1e12, 1e11)


def test_figures_come_from_valid_trials_only(database):
    fill(database)
    found = summary.summarize(database, GPU)
    (row,), (search,) = found.rows, found.searches
    assert (row.gain, row.share, row.bound) == (4, pytest.approx(0.5), "compute")
    assert search.records == [(1, 400), (3, 200), (5, 100)]
    assert search.effects == {"Work-group size": {64: 400, 128: 200, 256: 100}, "Items per thread": {1: 200, 2: 100}}
    text = report(database).text
    for expected in ("4.00×", "50%", "1 TFLOP/s", "100 GB/s", "1 × wrong", "gemm message", "400 µs"):
        assert expected in text


def test_tiles_count_as_work_groups_and_items(database):
    for rows, time_us in ((2, 30), (4, 20)):
        settings = {"group_rows": rows, "group_columns": 8, "item_rows": 4, "item_columns": rows}
        database.record(GPU, key(), Measurement(settings, Status.ok, time_us))
    (search,) = summary.summarize(database, GPU).searches
    assert search.effects == {"Work-group size": {16: 30, 32: 20}, "Items per thread": {8: 30, 16: 20}}


def test_hostile_names_stay_text_and_nothing_is_fetched(database):
    fill(database)
    fill(database, DeviceKey("Second", "2", ""), "norm")
    harmless = report(database)
    fill(database, DeviceKey(f"{HOSTILE}\u202e\0\x1b", HOSTILE, HOSTILE), HOSTILE)
    page = report(database)

    def vocabulary(page):
        return {(tag, name) for tag, attributes in page.tags for name in (None, *attributes)}

    assert vocabulary(page) == vocabulary(harmless)
    assert all(f"{HOSTILE} {part}" in page.text for part in ("message", "of 64", "dtype"))
    assert not set("\u202e\0\x1b") & set(page.source)
    assert not {"script", "link", "img", "iframe"} & {tag for tag, _ in page.tags}
    assert [each["href"] for _, each in page.tags if "href" in each] == ["#device-0", "#device-1", "#device-2"]
    assert not re.search(r"url\(|@import|https?:", page.source)


def test_empty_database_is_not_created(database):
    assert "no results yet" in report(database).text
    assert not database.path.exists()


def test_damaged_database_is_reported_and_kept(database):
    database.path.write_text("not a database, but somebody's file")
    with pytest.warns(DatabaseWarning):
        assert database.devices() == []
    assert "Warning" in run("-o", database.path.with_name("report.html")).output
    assert database.path.read_text() == "not a database, but somebody's file"


def test_bad_outputs_are_refused(database):
    fill(database)
    for suffix in ("", "-wal", "-shm"):
        assert "that is the tuning database" in run("-o", f"{database.path}{suffix}").output
    assert "there is no folder" in run("-o", database.path.parent / "absent" / "report.html").output
    assert len(database.winners()) == 1


def test_roofline_is_measured_once_and_only_where_the_device_is(database, device):
    here = device_key(device.info)
    for stored in (here, GPU):
        database.store_winner(Winner(stored, key(), {}, 2, 1, 1000, 1000))
    assert report(database).text.count("on a machine that has this device") == 1
    peaks = database.roofline(here)
    assert 1e7 < peaks.flops_per_second < 1e15 and 1e7 < peaks.bytes_per_second < 1e14
    assert database.roofline(GPU) is None
    assert GPU.name not in report(database, "--device", 0).text
    assert database.roofline(here) == peaks


def test_any_stored_numbers_give_finite_charts(database):
    generator = random.Random(0)
    floats, counts = (5e-324, 1e-9, 1, 1, 1234.5, 1.7e308), (0, 1, 2**63 - 1)
    for index in range(20):
        device = DeviceKey(str(index), "", "")
        database.store_roofline(device, *generator.choices(floats, k=2))
        database.store_winner(
            Winner(device, key(), {}, *generator.choices(floats, k=2), *generator.choices(counts, k=2))
        )
        for size in (-1, 0, "wide"):
            database.record(device, key(), Measurement({"group_size": size}, Status.ok, generator.choice((0, *floats))))
    assert not re.search(r"\b(nan|inf)\b", report(database).source)


def test_ticks_never_crowd():
    generator = random.Random(0)
    for _ in range(300):
        low = 10 ** generator.uniform(-3, 9)
        scale = charts.LogScale([low, low * 10 ** (generator.random() ** 4 * 12)])
        places = [scale(tick) for tick in scale.ticks()]
        assert len(places) >= 2 and min(b - a for a, b in pairwise(places)) >= charts.TICK_GAP


@pytest.mark.parametrize(("problems", "trials"), [(50, 400), pytest.param(1000, 1000, marks=pytest.mark.sweep)])
def test_page_stays_small_and_says_what_it_leaves_out(database, problems, trials):
    for size in range(1, problems + 1):
        database.store_winner(Winner(GPU, key(size=size), {}, 2, 1, 1000, 1000))
    rows = (
        (problem, json.dumps({"group_size": trial}), "ok" if trial % 10 else "crash", trials - trial, str(trial))
        for problem in range(1, problems + 1)
        for trial in range(trials)
    )
    with closing(sqlite3.connect(database.path)) as connection, connection:
        columns = "problem_id, settings, status, time_us, message"
        connection.executemany(f"INSERT INTO measurements ({columns}) VALUES (?, ?, ?, ?, ?)", rows)
    page = report(database)
    assert f"{problems * trials:,}trials" in page.text and f"Crash: {problems * trials // 10:,}." in page.text
    assert f"{summary.MOST_SEARCHES} of {problems:,} searches" in page.text
    assert len(page.source) < 2_000_000


def test_no_kernel_exceeds_the_roofline(database):
    fill(database)
    database.store_roofline(GPU, 1e11, 1e9)  # as read on a busy machine
    half, slower = replace(key("gemm"), dtype="float16"), replace(key("gemm"), family="conv")
    database.store_winner(Winner(GPU, half, {"group_size": 64}, 20, 10, 50_000_000, 50_000))
    database.store_winner(Winner(GPU, slower, {"group_size": 64}, 400, 200, 50_000_000, 1_000))
    found = summary.summarize(database, GPU)
    assert found.roofline == pytest.approx((5e12, 1e10))
    shares = {(row.winner.problem.family, row.winner.problem.dtype): row.share for row in found.rows}
    assert shares == pytest.approx({("gemm", "gemm dtype"): 1, ("gemm", "float16"): 1, ("conv", "gemm dtype"): 0.5})


def test_an_empty_problem_does_not_raise_the_roofline(database):
    database.store_roofline(GPU, 1e11, 1e9)
    database.store_winner(Winner(GPU, key("gemm"), {"group_size": 64}, 0.001, 0.001, 0, 262_144))
    found = summary.summarize(database, GPU)
    assert found.roofline == (1e11, 1e9) and found.rows[0].share is None
