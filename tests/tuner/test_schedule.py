import time
from collections import Counter
from dataclasses import dataclass

from clgen.ir.device_info import DeviceInfo
from clgen.tuner.schedule import Schedule
from clgen.tuner.search import Search
from clgen.tuner.strategies import Exhaustive
from tests.tuner.faulty import Doubling
from tuning_db import Measurement, Status


@dataclass(frozen=True)
class Other(Doubling):
    family = "other"


def searches_of(database, workload):
    return [Search(problem, calls, DeviceInfo(), database) for problem, calls in workload]


def test_every_family_goes_before_any_second_problem(database):
    problems = [Doubling(("good",), 1000), Doubling(("good",), 9000), Doubling(("good",), 5000), Other(("good",), 10)]
    for budget, sizes in [(5, [10, 1000, 9000, 5000]), (300, [9000, 10, 5000, 1000])]:
        schedule = Schedule(searches_of(database, [(p, 1) for p in problems]), 1, time.monotonic() + budget)
        assert [schedule.begin(None).search.problem.size for _ in problems] == sizes


def test_a_programs_problems_go_by_weight_and_the_lightest_get_little(database):
    heavy = [(Doubling(("good",), 9000), 1), (Doubling(("good",), 1000), 36)]
    searches = searches_of(database, [*heavy, *((Other(("good",), size), 1) for size in range(1, 41))])
    schedule = Schedule(searches, 1, time.monotonic() + 60, is_program=True)
    first, second = schedule.begin(None), schedule.begin(None)
    assert [first.search.problem.size, second.search.problem.size] == [1000, 9000]
    assert (round(first.seconds), round(second.seconds)) == (12, 6)

    first.search.resume(Exhaustive)
    first.search.default = first.search.problem.default(DeviceInfo())
    first.search.record(Measurement(first.search.default, Status.ok, 50.0))
    light_seconds = heavy_seconds = 0
    while light_seconds + heavy_seconds < 40:
        visit = schedule.begin(None)
        schedule.end(visit, 1)
        light_seconds += visit.search.key.family == "other"
        heavy_seconds += visit.search is first.search
    assert 1 <= light_seconds <= 4

    first.search.is_exhausted = True
    assert schedule.begin(None).search.problem.size == 40 - light_seconds


def test_later_visits_go_where_the_time_goes(database):
    workload = [(Doubling(("good", "fast"), 64, tags), calls) for tags, calls in [(1, 1), (2, 100), (3, 100)]]
    rare, frequent, finished = searches = searches_of(database, workload)
    for search in searches:
        search.resume(Exhaustive)
        search.default = search.problem.default(DeviceInfo())
        search.record(Measurement(search.default, Status.ok, 50.0))
    finished.is_exhausted = True
    schedule = Schedule(searches, 1, time.monotonic() + 300)
    visits = Counter(schedule.begin(None).search for _ in range(40))
    assert visits[frequent] > 5 * visits[rare] > 5
    assert visits[finished] == 1
