"""Syncs through a real PgBouncer in transaction mode."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from rest_connector import ConfigError
from tests.postgres.conftest import PASSWORD
from tests.sync.targets import Target, ids
from tests.sync.test_interrupts import test_an_interrupt_that_a_driver_hides  # noqa: F401
from tests.sync.test_kills import (  # noqa: F401
    test_a_run_killed_at_twenty_moments_ends_as_an_undisturbed_one,
    test_a_second_run_on_a_table_is_refused_and_one_on_another_isnt,
    victim,
)

LOCKS = "SELECT pid FROM pg_locks WHERE locktype = 'advisory'"


@pytest.fixture(scope="module")
def pgbouncer(postgres):
    """Its URL, without a database. It refuses to run as root."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    assert program, "This suite needs PgBouncer: apt-get install pgbouncer"
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        server, _, server_port = postgres.rpartition(":")
        Path(folder, "users").write_text(f'"sync" "{PASSWORD}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server_port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\n"
        )
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program, "-q", "ini"], user=user, cwd=folder) as process:
            try:
                while not _is_listening(port):
                    assert process.poll() is None
                    time.sleep(0.02)
                yield f"{server}:{port}"
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def target(target, postgres, pgbouncer):
    return Target("postgresql", target.url.replace(postgres, pgbouncer))


def test_the_pool_gets_its_sessions_back_as_they_were(api, target):
    sql = (
        "SELECT pg_backend_pid(), current_setting('extra_float_digits'), "
        "(SELECT count(*) FROM pg_prepared_statements) AS prepared, "
        "(SELECT count(*) FROM pg_class WHERE relpersistence = 't') AS temporary"
    )
    before = target.select(sql)
    api.sync(ids(1, 20, v=1), primary_key="id")
    assert api.sync(ids(1, 21, v=1.5), primary_key="id").updated == 20
    assert target.select(sql) == before
    assert target.select(LOCKS) == {"pid": []}


def test_a_deferred_constraint_leaves_no_lock(api, target):
    target.execute("CREATE TABLE items (id bigint, v bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    with pytest.raises(ConfigError, match="unique constraint"):
        api.sync(ids(1, 3, v=1))
    assert target.select(LOCKS) == {"pid": []}
    assert '"failed"' in target.column("state", "_rest_connector_state")[0]


def test_a_run_that_waits_for_the_api_holds_nothing_but_its_lock(api, target):
    sql = (
        "SELECT locktype, backend_xmin::text FROM pg_locks JOIN pg_stat_activity USING (pid) "
        f"WHERE pid IN ({LOCKS}) AND locktype <> 'virtualxid'"
    )
    seen = []
    api.trouble = lambda call: seen.append(target.select(sql))
    api.sync(ids(1, 2))
    assert seen == [{"locktype": ["advisory"], "backend_xmin": [None]}]
