"""Rows to records. Someone may have edited the file, so every row is validated, and a bad one is skipped."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from . import validation
from .json_lines import parse_json
from .records import DeviceKey, Measurement, ProblemKey, RooflineEntry, Tally, Winner
from .validation import Settings

Record = TypeVar("Record")

IS_DEVICE = "name = ? AND driver = ? AND architecture = ?"
_IS_CLASS = "family = ? AND dtype = ? AND variant = ?"
IS_PROBLEM = f"{_IS_CLASS} AND template_hash = ? AND problem = ? AND sizes = ?"

_DEVICE = "name, driver, architecture"
_PROBLEM = "family, template_hash, dtype, variant, sizes, problem, description"
_PROBLEMS = "devices JOIN problems ON device_id = devices.id"
_WINNERS = (
    f"SELECT {_DEVICE}, {_PROBLEM}, settings, default_us, best_us, flops, bytes"
    f" FROM {_PROBLEMS} JOIN winners ON problem_id = problems.id"
)


def device_values(device: DeviceKey) -> tuple[str, ...]:
    """The parameters of `IS_DEVICE`."""
    return device.name, device.driver, device.architecture


def problem_values(problem: ProblemKey) -> tuple[str, ...]:
    """The parameters of `IS_PROBLEM`."""
    sizes = json.dumps(problem.sizes)
    return problem.family, problem.dtype, problem.variant, problem.template_hash, problem.problem, sizes


def settings_text(settings: Settings) -> str:
    """Equal settings give equal text."""
    return json.dumps(validation.settings(settings))


class Queries:
    """Every question that is put to the tables, over any source of rows."""

    def __init__(self, rows: Callable[[str, Sequence[object]], Iterable[Any]], warn: Callable[[str], None]) -> None:
        self._rows, self._warn = rows, warn

    def devices(self) -> list[DeviceKey]:
        return sorted(self._records(DeviceKey, f"SELECT {_DEVICE} FROM devices", ()))

    def problems(self, device: DeviceKey) -> list[ProblemKey]:
        sql = f"SELECT {_PROBLEM} FROM {_PROBLEMS} WHERE {IS_DEVICE}"
        return sorted(self._records(_problem, sql, device_values(device)))

    def measurements(self, device: DeviceKey, problem: ProblemKey) -> list[Measurement]:
        sql = (
            f"SELECT settings, status, time_us, message FROM {_PROBLEMS} JOIN measurements ON problem_id = problems.id"
            f" WHERE {IS_DEVICE} AND {IS_PROBLEM} ORDER BY measurements.id"
        )
        return list(self._records(_measurement, sql, device_values(device) + problem_values(problem)))

    def tallies(self, device: DeviceKey) -> list[Tally]:
        # Beside max(), SQLite takes the other columns from the row that has the maximum.
        sql = (
            f"SELECT {_PROBLEM}, settings, status, time_us, message, count(*), max(measurements.id)"
            f" FROM {_PROBLEMS} JOIN measurements ON problem_id = problems.id"
            f" WHERE {IS_DEVICE} GROUP BY problems.id, status"
        )
        return list(self._records(_tally, sql, device_values(device)))

    def winner(self, device: DeviceKey, problem: ProblemKey) -> Winner | None:
        sql = f"{_WINNERS} WHERE {IS_DEVICE} AND {IS_PROBLEM}"
        return next(self._records(_winner, sql, device_values(device) + problem_values(problem)), None)

    def winners(self, device: DeviceKey | None) -> list[Winner]:
        if device is None:
            winners = self._records(_winner, _WINNERS, ())
        else:
            winners = self._records(_winner, f"{_WINNERS} WHERE {IS_DEVICE}", device_values(device))
        return sorted(winners, key=lambda winner: (winner.device, winner.problem))

    def class_winners(self, device_name: str, problem: ProblemKey) -> list[Winner]:
        """The winners of the problem's class, under any driver and template hash, newest problem first."""
        sql = f"{_WINNERS} WHERE name = ? AND {_IS_CLASS} ORDER BY problems.id DESC"
        return list(self._records(_winner, sql, (device_name, problem.family, problem.dtype, problem.variant)))

    def roofline(self, device: DeviceKey) -> RooflineEntry | None:
        sql = (
            f"SELECT flops_per_second, bytes_per_second FROM devices JOIN rooflines ON device_id = id WHERE {IS_DEVICE}"
        )
        return next(self._records(lambda *peaks: RooflineEntry(device, *peaks), sql, device_values(device)), None)

    def unsafe_settings(self, device: DeviceKey, problem: ProblemKey) -> set[object]:
        """As text, the settings that were wrong, crashed or hung on any problem of this class and template hash."""
        # CROSS JOIN fixes the order: the index of unsafe settings goes first, and is nearly always empty.
        sql = (
            "SELECT settings FROM measurements CROSS JOIN problems ON problem_id = problems.id"
            " CROSS JOIN devices ON device_id = devices.id WHERE status IN ('wrong', 'crash', 'hang')"
            f" AND name = ? AND driver = ? AND {_IS_CLASS} AND template_hash = ?"
        )
        scope = (device.name, device.driver, problem.family, problem.dtype, problem.variant, problem.template_hash)
        return {settings for (settings,) in self._rows(sql, scope)}

    def _records(self, make: Callable[..., Record], sql: str, parameters: Sequence[object]) -> Iterator[Record]:
        for row in self._rows(sql, parameters):
            try:
                yield make(*row)
            except ValueError as error:
                self._warn(f"has an invalid row ({error}). Such rows are ignored; delete them or move the file away")


def _parse(name: str, column: object) -> Any:
    if not isinstance(column, str):
        raise validation.invalid(name, "JSON text", column)
    return parse_json(column)


def _problem(family: str, template_hash: str, dtype: str, variant: str, sizes: object, *rest: str) -> ProblemKey:
    return ProblemKey(family, template_hash, dtype, variant, _parse("sizes", sizes), *rest)


def _measurement(settings: object, *rest: Any) -> Measurement:
    return Measurement(_parse("settings", settings), *rest)


def _tally(*row: Any) -> Tally:
    return Tally(_problem(*row[:7]), _measurement(*row[7:11]), row[11])


def _winner(*row: Any) -> Winner:
    return Winner(DeviceKey(*row[:3]), _problem(*row[3:10]), _parse("settings", row[10]), *row[11:])
