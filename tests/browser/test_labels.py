"""Details, warnings and notes name settings by their labels. Quoted words stay as they are."""

import pytest
from playwright.sync_api import expect

from tests.loopback import Reply, numbered


def link(within, label):
    return within.get_by_role("link", name=f"“{label}").first


def test_the_pipeline_tab_links_its_own_settings(screen, serve):
    screen.new(serve([{"id": 1, "changed": "2021-01-01T00:00:00Z"}]).url, "/items")
    screen.test()
    screen.press("Copy as code")
    screen.dialog.get_by_role("tab", name="Pipeline").click()
    screen.field("Incremental field").select_option("changed")
    link(screen.dialog, "Incremental field").wait_for()
    expect(screen.dialog.get_by_role("tabpanel")).not_to_contain_text("incremental_")
    link(screen.dialog, "Incremental parameter").click()
    screen.page.keyboard.type("since")
    link(screen.dialog, "Key").click()
    expect(screen.field("Key")).to_be_focused()


def test_a_detail_has_labels_and_quotes_as_it_was_given(screen, serve):
    api = serve({"`proxy`": numbered(1, 2)})
    api.connection(records_path="records_path").save("shop")
    screen.open("shop")
    screen.test()
    said = "no records at “Records path” 'records_path'. It has records at `proxy`"
    link(screen.page.locator("p", has_text=said), "Records path").click()
    expect(screen.field("Records path")).to_be_focused()
    screen.press("Download")
    screen.confirm("Download")
    expect(screen.dialog).to_contain_text(said)


@pytest.mark.parametrize("label", ["Token URL", "Renew token on text"])
def test_a_refused_login_names_its_setting_by_label(screen, serve, label):
    refusal = "expired, see `token_url`"
    token = Reply({"error": refusal}, status=401) if label == "Token URL" else {"token": "t" * 20}
    api = serve(lambda call: token if call.path == "/login" else {"error": refusal})
    login = {"token_url": f"{api.url}/login", "login_body": '{"password": "{{secret}}"}'}
    api.connection(auth="login", secret="blue7heron7", renew_when="expired", **login).save("shop")
    screen.open("shop")
    screen.test()
    link(screen.page.locator(".checks p", has_text=refusal), label).click()
    expect(screen.field(label)).to_be_focused()


def test_a_downloads_warning_links_its_setting(screen, serve):
    screen.new(
        serve(Reply(b"id;price\n1;1.250\n2;1,250\n", headers={"Content-Type": "text/csv"})).url
    )
    screen.press("Download")
    screen.confirm("Download")
    link(screen.page, "Decimal").click()
    expect(screen.field("Decimal").first).to_be_focused()


def test_a_problem_beside_a_field_links_the_other_field(screen):
    screen.new("https://crm.example", "../people")
    screen.press("Test")
    link(screen.page.locator(".message", has_text="Resource path must not"), "Base URL").click()
    expect(screen.field("Base URL")).to_be_focused()


def test_a_note_on_the_code_links_its_setting(screen, serve):
    serve([]).connection(null_values=["no, none"]).save("shop")
    screen.open("shop")
    screen.press("Copy as code")
    link(screen.dialog, "Null values").click()
    expect(screen.field("Null values").first).to_be_focused()
