"""A PostgreSQL query is kept in step with Django REST framework, from a pipeline file."""

import requests

from tests.cli.running import run
from tests.postgres.conftest import postgres, target  # noqa: F401

PIPELINE = """
format_version = 1
target = "{{env:STORE_DB}}"

[pushes.stock]
base_url = "URL"
resource_path = "/stock/"
query = "SELECT * FROM parts ORDER BY code"
key = "code"
remote_id = "id"
update = { method = "PATCH", resource_path = "/stock/{{remote_id}}/" }
delete = { method = "DELETE", resource_path = "/stock/{{remote_id}}/" }
max_delete = 1
"""


def test_stock_follows_the_query(drf, target, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("STORE_DB", target.url)
    (file := tmp_path / "stock.toml").write_text(PIPELINE.replace("URL", drf))

    def push(counts, exit_code=0):
        done = run("run", file)
        assert done.exit_code == exit_code and counts in done.stdout, done.output

    def assert_in_step():
        stored = requests.get(f"{drf}/stock/?size=100").json()["results"]
        stored.sort(key=lambda row: row["code"])
        wanted = target.select("SELECT * FROM parts ORDER BY code")
        assert {name: [row[name] for row in stored] for name in wanted} == wanted

    target.execute(
        "CREATE TABLE parts AS SELECT lpad(n::text, 3, '0') AS code, 'Größe ' || n AS name, "
        "9007199254740993 + n AS serial, n / 7::float AS weight FROM generate_series(1, 30) AS n"
    )
    push("30 created, 0 updated, 0 deleted")
    assert_in_step()

    target.execute(
        "UPDATE parts SET weight = NULL WHERE code = '007'",
        "DELETE FROM parts WHERE code > '027'",
        "INSERT INTO parts VALUES ('100', 'New', 1, 1), ('101', '', NULL, NULL)",
    )
    push("1 created, 1 updated, 3 deleted, 26 unchanged, 1 rejected", exit_code=1)

    target.execute("UPDATE parts SET name = 'Named' WHERE code = '101'")
    push("1 created, 0 updated, 0 deleted, 28 unchanged")
    assert_in_step()

    target.execute("DELETE FROM parts")
    push("29 deleted")
    assert_in_step()
