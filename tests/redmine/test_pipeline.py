"""examples/redmine.toml against a real Redmine whose data changes between runs."""

import time
import tomllib
from pathlib import Path

import duckdb

from rest_connector import Pipeline

EXAMPLE = Path(__file__).parents[2] / "examples/redmine.toml"
ISSUES = 60  # three of Redmine's pages


def load(redmine, folder, full_read_every="1d"):
    """Runs the example from `folder`. Gives the result, and every table's rows."""
    folder.mkdir(exist_ok=True)
    text = EXAMPLE.read_text().replace("https://redmine.example.com", redmine.url)
    (folder / "redmine.toml").write_text(text.replace('"1d"', f'"{full_read_every}"'))
    result = Pipeline.load(folder / "redmine.toml").run()
    with duckdb.connect(folder / "redmine.duckdb", read_only=True) as database:
        names = [name for (name,) in database.sql("SHOW TABLES").fetchall() if name[0] != "_"]
        tables = {name: database.sql(f'FROM "{name}"').to_arrow_table() for name in names}
    return result, {
        name: sorted(table.select(sorted(table.column_names)).to_pylist(), key=repr)
        for name, table in tables.items()
    }


def add_issue(redmine, project, number):
    customer = [{"id": 1, "value": f"customer {number % 7}"}]
    fields = {"project_id": project, "subject": f"Zürich {number}", "custom_fields": customer}
    return redmine.add("/issues.json", "issue", **fields)


def change(redmine, issue, **fields):
    redmine.call("PUT", f"/issues/{issue}.json", issue=fields)


def fill(redmine):
    person = {"login": "ann", "firstname": "Ann", "lastname": "Lee", "mail": "ann@example.com"}
    user = redmine.add("/users.json", "user", **person, generate_password=True)
    redmine.add("/groups.json", "group", name="Support", user_ids=[user])
    projects = [redmine.add("/projects.json", "project", name=n, identifier=n) for n in ("a", "b")]
    for project in projects:
        below = f"/projects/{project}"
        redmine.add(f"{below}/memberships.json", "membership", user_id=user, role_ids=[3, 4])
        redmine.add(f"{below}/versions.json", "version", name="1.0")
        redmine.add(f"{below}/issue_categories.json", "issue_category", name="Billing")
        redmine.call("PUT", f"{below}/wiki/Start.json", wiki_page={"text": "Welcome"})
    issues = [add_issue(redmine, projects[n % 2], n) for n in range(ISSUES)]
    for issue in issues[:4]:
        change(redmine, issue, notes="Seen", done_ratio=10)
        redmine.add("/time_entries.json", "time_entry", issue_id=issue, hours=1.5, activity_id=9)
    return projects, issues


def test_later_runs_equal_a_fresh_load(redmine, tmp_path, monkeypatch):
    monkeypatch.setenv("REDMINE_API_KEY", redmine.key)
    projects, issues = fill(redmine)
    result, first = load(redmine, tmp_path / "kept")
    assert result.results.keys() == tomllib.loads(EXAMPLE.read_text())["tables"].keys()
    assert len(result.results) >= 12 and [name for name in first if not first[name]] == []
    assert {"issues__custom_fields", "journals__details", "memberships__roles"} < first.keys()
    assert {row["id"] for row in first["issues"]} >= set(issues)

    time.sleep(1)  # Redmine's times are whole seconds.
    # A day later by the example's clock, so this run looks for deleted issues.
    added = add_issue(redmine, projects[0], 100)
    change(redmine, issues[1], subject="Closed", status_id=5, notes="Done")
    change(redmine, issues[30], custom_fields=[{"id": 1, "value": "another"}])
    for issue in (issues[0], issues[40]):
        redmine.call("DELETE", f"/issues/{issue}.json")
    result, second = load(redmine, tmp_path / "kept", full_read_every="0")
    assert (result.results["issues"].inserted, result.results["issues"].deleted) == (1, 2)
    assert {row["_parent_id"] for row in second["journals"]} >= {issues[1], issues[30]}
    assert second == load(redmine, tmp_path / "fresh")[1] != first

    change(redmine, added, subject="Reworded", notes="Again")
    result, third = load(redmine, tmp_path / "kept")
    assert 1 <= result.results["issues"].updated < ISSUES / 2
    assert third == load(redmine, tmp_path / "fresh again")[1] != second
