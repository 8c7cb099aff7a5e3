import sqlite3
from pathlib import PurePosixPath, PureWindowsPath

from tuning_db.storage import uri_of


def test_a_unc_path_names_no_host(tmp_path):
    assert uri_of(PureWindowsPath(r"\\server\my share\t.db")) == "file:////server/my%20share/t.db"
    assert uri_of(PureWindowsPath(r"C:\a#b\t.db")) == "file:///C:/a%23b/t.db"
    assert uri_of(PurePosixPath("/a?b/t.db")) == "file:///a%3Fb/t.db"
    # On Linux two leading slashes mean one, so SQLite can open that form here too.
    sqlite3.connect(uri_of(PureWindowsPath(f"/{tmp_path}/t.db")), uri=True).execute("create table t(x)").close()
    assert (tmp_path / "t.db").stat().st_size
