"""A pasted list of ids, and the code that is copied."""

import re

from playwright.sync_api import expect

from rest_connector import Pipeline


def test_a_list_of_ids_is_downloaded_and_copied(screen, serve, tmp_path):
    server = serve([{"line": 1, "changed": "2021-01-01T00:00:00Z"}])
    screen.new(server.url, "/orders/{{id}}/lines")
    screen.page.get_by_role("tab", name="Rows").click()
    screen.page.get_by_role("textbox", name="Rows", exact=True).fill("101, 007, 103")
    screen.press("Download")
    screen.confirm("Download")
    screen.sees("Downloaded 3 rows")
    paths = {f"/orders/{one}/lines" for one in ("101", "007", "103")}
    assert {call.path for call in server.calls} == paths

    screen.test()
    screen.press("Copy as code")
    code = screen.dialog.get_by_role("tabpanel").locator("pre")
    exec(code.text_content(), variables := {})
    assert list(variables["frame"]["parent.id"]) == ["101", "007", "103"]

    screen.dialog.get_by_role("tab", name="Pipeline").click()
    screen.field("Key").select_option("parent.id")
    screen.field("Incremental field").select_option("changed")
    screen.field("Incremental parameter").fill("since")
    expect(code).to_contain_text('incremental_param = "since"')
    expect(code).to_contain_text('primary_key = "parent.id"\nincremental_field = "changed"')
    (tmp_path / "pipeline.toml").write_text(code.text_content())
    server.calls.clear()
    Pipeline.load(tmp_path / "pipeline.toml").run()
    assert {call.path for call in server.calls} == paths


def test_the_command_reads_a_chosen_file_as_the_dry_run_did(screen, tmp_path):
    (tmp_path / "sums.csv").write_text("id;sum\n1;1.250\n")
    screen.new("https://crm.example", "/people")
    screen.field("Method").select_option("PUT")
    screen.page.get_by_role("tab", name="Dry run").click()
    screen.page.locator("input[type=file]").set_input_files(tmp_path / "sums.csv")
    screen.page.get_by_text("How the rows are read").click()
    screen.page.locator(".row-options").get_by_label("Decimal", exact=True).select_option("comma")
    screen.press("Show requests")
    screen.sees('"sum":1250')
    screen.press("Copy as code")
    screen.dialog.get_by_role("tab", name="Command line").click()
    expect(screen.dialog.get_by_role("tabpanel")).to_contain_text(
        "write sums.csv https://crm.example/people --method PUT --decimal comma"
    )


def test_the_delimiter_is_copied_as_the_one_to_send(screen, serve):
    api = serve({})
    api.connection(method="PUT", request_format="csv", csv_delimiter="semicolon").save("sums")
    screen.open("sums")
    screen.press("Copy as code")
    screen.dialog.get_by_role("tab", name="Command line").click()
    command = screen.dialog.get_by_role("tabpanel")
    expect(command).to_contain_text("--send-delimiter semicolon")
    expect(command).not_to_contain_text("--csv-delimiter")


def test_two_secrets_get_two_variables(screen, serve, monkeypatch):
    api = serve([{"n": 1}])
    secrets = {"X-Api-Key": "blue7heron7standing7still", "X_Api_Key": "grey5wagtail5on5a5wall"}
    api.connection(headers=secrets).save("shop")
    screen.open("shop")
    screen.press("Copy as code")
    code = screen.dialog.get_by_role("tabpanel").locator("pre").text_content()
    names = list(dict.fromkeys(re.findall(r"\bAPI_\w+", code)))
    for name, secret in zip(names, secrets.values(), strict=True):
        monkeypatch.setenv(name, secret)
    exec(code, {})
    assert {name: api.calls[0].headers[name] for name in secrets} == secrets
