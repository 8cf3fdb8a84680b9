"""Cancelling, full URLs in Base URL, and hints that lead to their fields."""

import base64
import io
import threading

import openpyxl
import pytest
from playwright.sync_api import expect

from rest_connector.saved import connections as saved_connections
from tests.loopback import Reply, Server

KEY, PASSWORD = "k9Zq7Lm2Xw4Rt8Vb1Nc5", "p4ss-W0rd-77x"
TWO_LISTS = {"cats": [{"a": 1}, {"a": 2}], "dogs": [{"b": 1}, {"b": 2}]}


@pytest.fixture
def remote():
    server = Server([{"n": 1}])
    yield server
    server.stop()


class Silent:
    """Never responds, and notices when the client hangs up."""

    def __init__(self):
        self.asked, self.dropped = threading.Event(), threading.Event()

    def __call__(self, handler):
        self.asked.set()
        handler.rfile.read(1)
        self.dropped.set()


def link(screen, label):
    return screen.page.get_by_role("link", name=f"“{label}").first


def test_a_test_is_cancelled_or_replaced(screen, remote):
    first, second = Silent(), Silent()
    remote.script = lambda call: {1: first, 2: second}.get(call.number, [{"n": 1}])
    screen.new(remote.url, "/items")
    screen.press("Test")
    screen.sees("Testing…")
    screen.page.wait_for_timeout(100)
    assert first.asked.wait(30)
    screen.press("Cancel")
    screen.sees("Test cancelled")
    assert first.dropped.wait(10)
    screen.press("Test")
    screen.page.wait_for_timeout(100)
    assert second.asked.wait(30)
    screen.test()
    assert second.dropped.wait(10)
    expect(screen.verdict).to_contain_text("Passed")


def test_a_stale_report_can_not_be_applied(screen, remote):
    screen.new(remote.url, "/items")
    screen.unfold("Response")
    remote.script = {"data": [{"n": 1}, {"n": 2}]}
    screen.field("Records path").fill("dta")
    screen.test()
    expect(screen.button("Apply suggestions")).to_be_enabled()
    screen.field("Resource path").fill("/other")
    expect(screen.button("Apply suggestions")).to_be_disabled()


@pytest.mark.parametrize("waits", [True, False])
def test_cancel_ends_a_download_that_gets_no_rows(screen, server, remote, waits):
    limited = Reply({}, status=429, headers={"Retry-After": 50})
    remote.script = limited
    screen.new(remote.url, "/items" if waits else "/items/{{id}}")
    if not waits:
        remote.script = lambda call: threading.Event().wait(2) or []
        screen.page.get_by_role("tab", name="Rows").click()
        screen.page.get_by_role("textbox", name="Rows").fill(
            "id\n" + "\n".join(map(str, range(300)))
        )
    screen.press("Download")
    screen.confirm("Download")
    while not remote.calls:
        screen.page.wait_for_timeout(50)
    (download,) = server._downloads._downloads.values()
    with screen.page.expect_response(lambda response: response.request.method == "DELETE"):
        screen.confirm("Cancel")
    download.thread.join(10)
    assert not download.thread.is_alive()


def test_a_full_url_is_split_and_its_secrets_are_kept(screen, remote):
    screen.page.get_by_role("link", name="New connection").click()
    url = remote.url.replace("//", f"//ada:{PASSWORD}@")
    screen.field("Base URL").fill(f"{url}/v1/items?q=a%20b&api_key={KEY}#top")
    screen.page.keyboard.press("Control+Enter")
    screen.verdict.wait_for()
    expect(screen.field("Base URL")).to_have_value(remote.url)
    expect(screen.field("Resource path")).to_have_value("/v1/items")
    assert KEY not in screen.all_it_holds()
    assert PASSWORD not in screen.all_it_holds()
    screen.save_as("shop")
    screen.shows("shop")
    del remote.calls[:]
    screen.test()
    pair = base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
    assert remote.calls[0].params == {"q": "a b", "api_key": KEY}
    assert remote.calls[0].headers["Authorization"] == f"Basic {pair}"
    saved = saved_connections.show("shop").file.read_text()
    assert KEY not in saved
    assert PASSWORD not in saved


def test_hints_lead_to_their_fields(screen, remote):
    remote.script = TWO_LISTS
    screen.new(remote.url, "/items?a=1")
    screen.press("Test")
    link(screen, "Query parameters").click()
    expect(screen.button("Add parameter").first).to_be_focused()
    screen.field("Resource path").fill("/items")
    screen.press("Download")
    screen.confirm("Download")
    link(screen, "Records path").click()
    expect(screen.field("Records path")).to_be_focused()
    remote.script = Reply({"error": "Set `proxy` now"}, status=404)
    screen.test()
    screen.sees("Set `proxy` now")
    expect(link(screen, "Proxy")).to_have_count(0)
    link(screen, "Resource path").click()
    expect(screen.field("Resource path")).to_be_focused()


@pytest.mark.parametrize("method", ["PUT", "GET"])
def test_an_error_about_the_rows_leads_to_the_rows_tab(screen, remote, method):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for sheet, number in ((book.active, 1), (book.create_sheet("Second"), 2)):
        sheet.append(["id", "name"])
        sheet.append([number, "Ada"])
    book.save(content)
    screen.new(remote.url, "/items/{{id}}")
    screen.field("Method").select_option(method)
    file = {"name": "a.xlsx", "mimeType": "application/zip", "buffer": content.getvalue()}
    screen.page.locator("input[type=file]").set_input_files(file)
    screen.press("Test")
    link(screen, "Sheet").click()
    expect(screen.field("Sheet")).to_be_focused()
    screen.page.keyboard.type("Second")
    if method == "GET":
        screen.test()
        assert remote.calls[0].path == "/items/2"
    else:
        screen.press("Show requests")
        screen.sees("/items/2")


def test_a_conflict_and_a_warning_link_their_fields(screen, remote):
    screen.new(remote.url, "/items")
    screen.field("Authentication type").select_option("bearer")
    screen.press("Test")
    link(screen, "Secret variable").click()
    expect(screen.field("Secret variable")).to_be_focused()
    screen.field("Authentication type").select_option("none")
    screen.field("Method").select_option("PUT")
    screen.page.get_by_role("tab", name="Dry run").click()
    screen.page.get_by_role("textbox", name="Rows").fill("n,m\n1,a\n2,b\n3,c\nn/a,d")
    screen.press("Show requests")
    link(screen, "Null values").click()
    expect(screen.page.locator(".row-options").get_by_label("Null values")).to_be_focused()
