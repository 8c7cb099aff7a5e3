"""Keeps tuning measurements in SQLite and answers "which settings for this device and problem?"."""

from .database import Database
from .errors import DatabaseError, DatabaseWarning, FormatError
from .exchange import export_results, import_results
from .files import replacing
from .json_lines import read_json_lines
from .line_format import LineFormat
from .records import DeviceKey, Measurement, Origin, ProblemKey, Roofline, Status, Suggestion, Tally, Winner
from .snapshot import Snapshot
from .validation import Settings

__all__ = [
    "Database",
    "DatabaseError",
    "DatabaseWarning",
    "DeviceKey",
    "FormatError",
    "LineFormat",
    "Measurement",
    "Origin",
    "ProblemKey",
    "Roofline",
    "Settings",
    "Snapshot",
    "Status",
    "Suggestion",
    "Tally",
    "Winner",
    "export_results",
    "import_results",
    "read_json_lines",
    "replacing",
]
