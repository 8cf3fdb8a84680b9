"""examples/redmine-push.toml: a PostgreSQL query is kept in step with a real Redmine's issues."""

from pathlib import Path

from tests.cli.running import run
from tests.postgres.conftest import postgres, target  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples/redmine-push.toml"
FIELDS = ("description", "due_date", "estimated_hours", "is_private")


def test_issues_follow_the_query(redmine, target, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("REDMINE_API_KEY", redmine.key)
    monkeypatch.setenv("HELPDESK_DB", target.url)
    file = tmp_path / "push.toml"
    file.write_text(EXAMPLE.read_text().replace("https://redmine.example.com", redmine.url))
    project = redmine.add("/projects.json", "project", name="Helpdesk", identifier="helpdesk")
    by_hand = redmine.add("/issues.json", "issue", project_id=project, subject="Ticket 1")

    def issues():
        found = redmine.call("GET", "/projects/helpdesk/issues.json?limit=100")["issues"]
        assert len({issue["subject"] for issue in found}) == len(found)
        return {int(issue["subject"].split()[1]): issue for issue in found}

    def push(counts, exit_code=0):
        done = run("run", file)
        assert done.exit_code == exit_code and counts in done.stdout, done.output
        return issues()

    def assert_in_step():
        columns = "number, summary, due::text, hours::float, secret"
        rows = target.select(f"SELECT {columns} FROM tickets WHERE NOT closed").values()
        wanted = {number: values for number, *values in zip(*rows, strict=True)}
        assert {n: [issue[name] for name in FIELDS] for n, issue in issues().items()} == wanted

    try:
        target.execute(
            "CREATE TABLE tickets AS SELECT n AS number, 'Zürich & ' || n AS summary, "
            "date '2999-01-01' + n AS due, n * 0.25 AS hours, n % 2 = 0 AS secret, false AS closed "
            "FROM generate_series(1, 12) AS n"
        )
        assert run("run", file, "--dry-run").exit_code == 0 and list(issues()) == [1]
        first = push("11 created, 1 updated, 0 deleted")
        assert first[1]["id"] == by_hand
        assert_in_step()

        target.execute(
            "UPDATE tickets SET due = NULL, secret = false WHERE number = 2",
            "UPDATE tickets SET closed = true WHERE number IN (3, 4)",
            "UPDATE tickets SET hours = -1 WHERE number = 5",
            "INSERT INTO tickets VALUES (13, 'New', NULL, NULL, false, false)",
        )
        redmine.call("DELETE", f"/issues/{first[4]['id']}.json")
        push("1 created, 1 updated, 2 deleted, 8 unchanged, 1 rejected", exit_code=1)
        shown = run("status", file)
        assert shown.exit_code == 1 and "Ticket 5" in shown.stdout

        target.execute("UPDATE tickets SET hours = 2 WHERE number = 5")
        third = push("0 created, 1 updated, 0 deleted, 10 unchanged")
        assert_in_step()
        assert third[6] == first[6] and run("status", file).exit_code == 0
    finally:
        redmine.call("DELETE", f"/projects/{project}.json")
