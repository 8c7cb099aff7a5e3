import re
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from clgen.children.process import Stopped
from clgen.errors import ClgenError, ProblemError
from clgen.ir.device_info import DeviceInfo
from clgen.selection.keys import device_key, problem_key
from clgen.tuner import threads, tune
from clgen.tuner.runner import Deadlines
from clgen.tuner.worker import Worker
from tests.tuner.faulty import Doubling
from tuning_db import Status, Winner


def stored(database, device, problem):
    return database.measurements(device_key(device.info), problem_key(problem))


def test_no_faulty_candidate_wins_or_is_tried_again(database, device):
    faults = {
        "crash": Status.crash,
        "hang": Status.hang,
        "edge": Status.wrong,
        "overrun": Status.wrong,
        "clobber": Status.wrong,
        "build_error": Status.build_error,
        "too_large": Status.build_error,
    }
    problem = Doubling(("slow", *faults, "good"))
    [report] = tune([(problem, 1)], budget=120, workers=1, deadlines=Deadlines(build=6, run=2))

    assert report.winner.settings["mode"] == "good"
    assert report.winner.best_us < report.winner.default_us
    first = stored(database, device, problem)
    last = {measurement.settings["mode"]: measurement for measurement in first}
    assert {mode: last[mode].status for mode in faults} == faults
    assert re.match("on 77: output 0 is wrong", last["edge"].message)
    assert "outside output 0" in last["overrun"].message
    assert "input 0" in last["clobber"].message

    [again] = tune([(problem, 1)], budget=120, workers=1)
    assert again.winner == report.winner
    assert [measurement.settings["mode"] for measurement in stored(database, device, problem)[len(first) :]] == ["slow"]


def test_the_default_wins_when_nothing_beats_it_and_equal_plans_run_once(database, device):
    problem, broken = Doubling(("slow", "twin", "slower")), Doubling(("overrun", "good"), size=96)
    report, refused = tune([(problem, 2), (broken, 1), (problem, 3)], budget=120, workers=1)

    assert (report.calls, report.winner.settings["mode"]) == (5, "slow")
    assert report.winner.best_us == report.winner.default_us
    trials = [(trial.settings["mode"], trial.status) for trial in stored(database, device, problem)]
    assert trials == [("slow", Status.ok), ("slower", Status.slow)]
    assert refused.winner is None
    assert "outside output 0" in refused.error


def test_a_stored_winner_gives_way_when_it_loses_the_race_or_leaves_the_space(database, device):
    beaten, outdated = Doubling(("good", "slower")), Doubling(("good",), size=64)
    for problem in (beaten, outdated):
        settings = {"mode": "slower", "tag": 0}
        database.store_winner(Winner(device_key(device.info), problem_key(problem), settings, 2.0, 1.0, 0, 0))
    reports = tune([(beaten, 1), (outdated, 1)], budget=120, workers=1)
    assert [report.winner.settings["mode"] for report in reports] == ["good", "good"]


def test_a_problem_too_large_for_the_machine_is_reported(database):
    [report] = tune([(Doubling(("good",), size=2**50), 1)], budget=60, workers=1)
    assert report.winner is None
    assert "too much to check on this machine" in report.error


def test_bad_requests_are_refused(database):
    @dataclass(frozen=True)
    class Local(Doubling):
        pass

    problem = Doubling(("good",))
    with pytest.raises(ProblemError, match="budget"):
        tune([(problem, 1)], budget=float("nan"))
    with pytest.raises(ProblemError, match="call count"):
        tune([(problem, 0)])
    with pytest.raises(ProblemError, match="Local cannot be sent"):
        tune([(Local(("good",)), 1)])
    assert tune([]) == []


def test_a_thread_that_outlasts_the_budget_is_awaited_before_the_process_ends(monkeypatch):
    may_end, ended, at_exit = threading.Event(), [], []

    def start():
        may_end.wait(60)
        raise Stopped

    runner = SimpleNamespace(start=start, close=lambda: ended.append(True), child=SimpleNamespace(stop=lambda: None))
    monkeypatch.setattr(threads.atexit, "register", lambda *call: at_exit.append(call))
    threads.run_on_threads([runner], None, deadline=0, end=0)
    assert not ended
    may_end.set()
    for function, *arguments in at_exit:
        function(*arguments)
    assert ended


def test_a_refused_child_is_an_error_only_if_all_are():
    def runner(start):
        child = SimpleNamespace(stop=lambda: None)
        return SimpleNamespace(start=start, close=lambda: None, child=child, device=DeviceInfo(name="Card"))

    def refuse():
        raise ClgenError("too many contexts")

    admitted, served = runner(lambda: None), []
    threads.run_on_threads([runner(refuse), admitted], served.append)
    assert served == [admitted]
    with pytest.raises(ClgenError, match=r"Card .* could not be opened .*: too many contexts"):
        threads.run_on_threads([runner(refuse), runner(refuse)], served.append)
    with pytest.raises(ZeroDivisionError):
        threads.run_on_threads([admitted], lambda _: 1 / 0)


def test_an_error_between_visits_is_raised_if_no_worker_is_left(database, monkeypatch):
    def fail(worker):
        raise ClgenError("the device is gone")

    monkeypatch.setattr(Worker, "_next_visit", fail)
    with pytest.raises(ClgenError, match=r"^the device is gone$"):
        tune([(Doubling(("good",)), 1)], budget=60, workers=1)
