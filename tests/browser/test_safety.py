import pytest
from playwright.sync_api import expect

from rest_connector import Connection
from tests.loopback import XML, Reply

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.mark.parametrize(
    "response",
    [
        Reply({MARKUP: [{MARKUP: MARKUP, "list": [MARKUP]}] * 3}),
        Reply(f"<html><body>{MARKUP}</body></html>", "text/html", 500),
        Reply(f"<r>{f'<a><b><![CDATA[{MARKUP}]]></b><img/></a>' * 3}</r>", XML),
    ],
    ids=["json", "error page", "xml"],
)
def test_markup_in_a_response_stays_text(screen, serve, response):
    screen.new(serve(response).url)
    screen.test()
    expect(screen.raw).to_contain_text("<script>document.title=1</script>")
    if response.status == 200:
        expect(screen.preview.get_by_role("cell", name=MARKUP, exact=True)).to_have_count(3)
    expect(screen.page.locator("main img, main script")).to_have_count(0)
    assert screen.page.title() == "New connection · rest-connector"


def test_markup_in_a_saved_file_stays_text(screen, home):
    home.file.write_text(f"[connections.'{MARKUP}']\nbase_url = 'https://shop.example'\n")
    screen.page.reload()
    screen.page.get_by_role("link", name=MARKUP).click()
    screen.sees("can't be opened")
    expect(screen.page.locator("li img, main img")).to_have_count(0)


def test_numbers_keep_every_digit(screen, serve):
    numbers = ["9007199254740993", "0.12345678901234567890123", "[18446744073709551617]"]
    screen.new(serve(Reply('[{{"a":{},"b":{},"c":{}}}]'.format(*numbers))).url)
    screen.test()
    expect(screen.preview.get_by_role("cell")).to_have_text(numbers)
    for number in numbers:
        expect(screen.raw).to_contain_text(number.strip("[]"))


@pytest.mark.parametrize("ending", ["/", "/#token=guess"])
def test_without_the_token_nothing_is_shown_or_served(server, tab, ending):
    Connection(base_url="https://shop.example").save("payroll")
    tab.page.goto(server.url + ending)
    tab.sees("This page needs its link")
    assert tab.page.evaluate("fetch('/api/connections').then((response) => response.status)") == 401
    assert "payroll" not in tab.all_it_holds()
    tab.page.goto(server.link)
    tab.sees("payroll")


def test_a_changed_server_asks_for_the_secret_again(screen, serve):
    own, other = serve([]), serve([{"n": 1}])
    own.connection(auth="bearer", secret="blue-heron-42").save("a")
    screen.open("a")
    screen.sees("Leave it empty")
    screen.field("Base URL").fill(other.url)
    screen.press("Test")
    screen.sees("isn't sent to")
    expect(screen.field("Secret")).to_be_focused()
    expect(screen.page.get_by_text("Leave it empty")).to_be_hidden()
    assert other.calls == []
    screen.field("Secret").fill("grey-wagtail-7")
    screen.test()
    assert other.calls[0].headers["Authorization"] == "Bearer grey-wagtail-7"


def test_without_a_keyring_a_variable_is_offered(screen, no_keyring):
    screen.new("https://shop.example")
    screen.field("Authentication type").select_option("bearer")
    screen.sees("This machine has no keyring")
    screen.field("Variable").check()
    screen.field("Secret variable").fill("SHOP_TOKEN")
    screen.save_as("shop")
    screen.shows("shop")
    assert Connection.load("shop").secret_env == "SHOP_TOKEN"
