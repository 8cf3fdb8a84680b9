import re

import pytest
from playwright.sync_api import expect

from rest_connector import Connection
from rest_connector.config import FIELDS
from rest_connector.saved import connections as saved
from tests.loopback import XML, Reply, numbered

SHOP = "https://shop.example"


def test_a_field_shows_only_when_it_applies(screen):
    screen.new(SHOP)
    expect(screen.page.locator(".groups div.field:has(> .message)")).to_have_count(len(FIELDS))
    for label in ("Header name", "Secret", "Token URL", "Body", "Timeout"):
        expect(screen.field(label)).to_be_hidden()
    screen.field("Authentication type").select_option("api_key")
    expect(screen.field("Header name")).to_have_accessible_description(
        "The header that carries the API key, or a token in place of Authorization. "
        "Default: X-API-Key."
    )
    screen.field("Header name").fill("X-Token")
    screen.field("Secret").fill("blue-heron-42")
    screen.field("Authentication type").select_option("none")
    screen.save_as("a")
    screen.shows("a")
    assert saved.show("a").fields == {"base_url": SHOP}


def test_help_names_fields_by_their_labels(screen):
    screen.new(SHOP)
    expect(screen.field("Resource path")).to_have_accessible_description(re.compile("“Base URL”"))
    words = set(re.findall(r"\w+_\w+", " ".join(screen.page.locator(".help").all_text_contents())))
    assert words.isdisjoint(FIELDS)


def test_a_saved_field_without_effect_stays_in_sight(screen):
    Connection(base_url=SHOP, send_mode="batch").save("a")
    screen.open("a")
    screen.unfold("Sending")
    screen.sees("Send mode has no effect")
    screen.press("Save")
    screen.sees("Saved a.")
    assert Connection.load("a").send_mode == "batch"


def test_errors_stand_beside_their_fields_and_open_their_group(screen):
    screen.new(SHOP)
    screen.unfold("Network")
    screen.field("Timeout").fill("soon")
    screen.unfold("Network")
    screen.press("Test")
    timeout = screen.field("Timeout")
    expect(timeout).to_be_focused()
    expect(timeout).to_have_attribute("aria-invalid", "true")
    expect(timeout).to_have_accessible_description(re.compile("^Timeout must be a number"))
    timeout.fill("5")
    expect(timeout).not_to_have_attribute("aria-invalid", "true")


def test_a_curl_line_fills_the_form_and_its_tables(screen, serve):
    api = serve(numbered(1, 2))
    screen.press("Start from a curl line")
    screen.field("curl line").fill(
        f"curl '{api.url}/items?a=1&flat&b=2' --netrc -k -b sid=grey5wagtail "
        "-H 'Authorization: Bearer blue-heron-42'"
    )
    screen.confirm("Fill the form")
    screen.sees("--netrc was left out")
    expect(screen.field("Resource path")).to_have_value("/items")
    expect(screen.field("Verify TLS")).to_be_visible()
    screen.button("Remove parameter").first.click()
    screen.press("Add parameter")
    screen.type_in_turn("c", "3 & 4")
    screen.save_as("a")
    screen.shows("a")
    expect(screen.dialog).to_have_count(0)
    assert not re.search("heron|wagtail", screen.all_it_holds())
    screen.test()
    call = api.calls[0]
    assert list(call.params.items()) == [("flat", ""), ("b", "2"), ("c", "3 & 4")]
    assert call.headers["Authorization"] == "Bearer blue-heron-42"
    assert call.headers["Cookie"] == "sid=grey5wagtail"


def test_a_pasted_private_key_keeps_its_lines(screen, home):
    key = "-----BEGIN PRIVATE KEY-----\nAAAA\nBBBB\n-----END PRIVATE KEY-----"
    screen.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    screen.new(SHOP)
    screen.field("Authentication type").select_option("bearer")
    screen.page.evaluate("(key) => navigator.clipboard.writeText(key)", key)
    screen.field("Secret").press("ControlOrMeta+v")
    screen.save_as("a")
    screen.shows("a")
    assert home.secrets == [key]


@pytest.mark.parametrize(
    ("response", "path"),
    [
        (Reply({"cats": numbered(1, 2), "a": [{"dogs": numbered(5, 7)}]}), "a.*.dogs"),
        (Reply(f"<r>{'<c><n>1</n></c>' * 2}<a>{'<d><n>5</n></d>' * 3}</a></r>", XML), "./a/d"),
    ],
    ids=["json", "xml"],
)
def test_clicking_a_list_sets_the_records_path(screen, serve, response, path):
    screen.new(serve(response).url)
    screen.test()
    screen.raw.get_by_role("button", name="3 items").click()
    expect(screen.field("Records path")).to_have_value(path)
    expect(screen.raw.get_by_role("button", pressed=True)).to_contain_text("3 items")
    expect(screen.preview.get_by_role("cell")).to_have_count(3)


def test_unsaved_changes_are_not_lost_silently(screen):
    page = screen.page
    Connection(base_url=SHOP).save("a")
    screen.open("a")
    screen.field("Resource path").fill("/mine")
    screen.sees("Unsaved changes")
    for leave in (page.get_by_role("link", name="New connection").click, page.go_back):
        leave()
        screen.confirm("Keep editing")
        expect(screen.field("Resource path")).to_have_value("/mine")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    page.get_by_role("link", name="New connection").click()
    screen.confirm("Discard")
    screen.shows("New connection")
    assert saved.show("a").fields == {"base_url": SHOP}


def test_a_change_made_elsewhere_is_asked_about(screen):
    Connection(base_url=SHOP).save("a")
    screen.open("a")
    saved.edit("a", {"timeout": 5})
    screen.field("Resource path").fill("/mine")
    screen.press("Save")
    screen.confirm("Save anyway")
    screen.sees("Saved a.")
    assert saved.show("a").fields == {"base_url": SHOP, "resource_path": "/mine"}


def test_duplicate_rename_and_delete(screen):
    Connection(base_url=SHOP).save("a")
    screen.open("a")
    screen.press("Duplicate")
    screen.confirm("Duplicate")
    screen.shows("a copy")
    screen.press("Rename")
    screen.field("Name").fill("a")
    screen.confirm("Rename")
    expect(screen.dialog.get_by_role("alert")).to_contain_text("already saved")
    screen.field("Name").fill("Größe (2)")
    screen.confirm("Rename")
    screen.shows("Größe (2)")
    assert saved.names() == ["a", "Größe (2)"]
    screen.press("Delete")
    screen.confirm("Delete")
    screen.sees("Choose a connection")
    assert saved.names() == ["a"]
