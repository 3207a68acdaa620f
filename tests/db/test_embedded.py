import os
import signal
import stat
import subprocess
import sys
import time

import psycopg
import pytest

from memwell.db import EVERYONE, Database
from memwell.errors import ConfigError

HOLD = """
import sys, pathlib
from memwell.db import Database
db = Database(pathlib.Path(sys.argv[1]))
print(db.url, flush=True)
sys.stdin.read()
db.close()
"""


def holder(folder):
    command = [sys.executable, "-c", HOLD, folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def is_up(url):
    return psycopg.pq.PGconn.ping(url.encode()) != psycopg.pq.Ping.NO_RESPONSE


def wait_until_down(url):
    for _ in range(600):
        if not is_up(url):
            return True
        time.sleep(0.05)
    return False


def test_a_private_server_runs_under_a_0700_parent_on_a_long_path_with_spaces(tmp_path):
    parent = tmp_path / "only mine"
    parent.mkdir(0o700)
    db = Database(parent / ("a long name " * 15) / "it's here")
    db.require_vectors()
    url = db.url
    with psycopg.connect(url) as conn:
        show = "SELECT current_setting('fsync'), current_setting('listen_addresses')"
        assert conn.execute(show).fetchone() == ("on", "")
        sockets = conn.info.host
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in (parent, sockets)] == [0o700] * 2  # noqa: PTH116
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(url, password="wrong")
    db.close()
    assert not is_up(url)


def test_processes_share_a_server_and_the_last_one_out_stops_it(tmp_path):
    with holder(tmp_path) as first, holder(tmp_path) as second:
        url = first.stdout.readline().strip()
        assert second.stdout.readline().strip() == url
        first.kill()
        first.wait()
        assert is_up(url)
    assert not is_up(url)
    with holder(tmp_path) as only:
        assert only.stdout.readline().strip() == url
        only.kill()
    assert wait_until_down(url)


def test_a_killed_server_is_started_again_with_its_data(tmp_path):
    db = Database(tmp_path)
    db.fetch(EVERYONE, "INSERT INTO settings VALUES ('kept', '1')")
    url = db.url
    pid = (tmp_path / "postgres/data/postmaster.pid").read_text().split()[0]
    os.kill(int(pid), signal.SIGKILL)
    assert wait_until_down(url)
    assert db.fetch(EVERYONE, "SELECT name FROM settings") == [("kept",)]
    db.close()


def test_data_of_another_major_version_gets_the_way_out(tmp_path):
    (tmp_path / "postgres/data").mkdir(parents=True)
    (tmp_path / "postgres/data/PG_VERSION").write_text("9\n")
    (tmp_path / "password").write_text("x")
    db = Database(tmp_path)
    with pytest.raises(ConfigError, match=r"Postgres 9.*MEMWELL_PG_BIN.*backup"):
        db.migrate()
    db.close()


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="Cannot keep a database in"):
        Database(tmp_path / "file").migrate()
