"""The page asks before it sends, and shows as passed only what was proved."""

from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from rest_connector import Connection
from tests.loopback import Reply, numbered

SECRET = "blue7heron7standing7still"


def test_a_variable_goes_to_a_changed_server_only_when_allowed(screen, serve, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    own, other = serve(numbered(1, 2)), serve(numbered(1, 2))
    own.connection(auth="bearer", secret_env="SHOP_TOKEN").save("shop")
    screen.open("shop")
    screen.field("Base URL").fill(other.url)
    screen.press("Test")
    expect(screen.dialog).to_contain_text(f"would now go to {other.url}")
    screen.confirm("Cancel")
    screen.sees("Not tested yet")
    assert other.calls == []
    screen.press("Test")
    screen.confirm("Use them")
    expect(screen.verdict).to_have_text("Passed.")
    assert other.calls[0].headers["Authorization"] == f"Bearer {SECRET}"


def test_a_curl_lines_key_goes_to_a_changed_server_only_when_allowed(screen, serve):
    own, other = serve(numbered(1, 2)), serve(numbered(1, 2))
    screen.new("")
    screen.press("Paste a curl line")
    screen.field("curl line").fill(f"curl {own.url}/people -H 'X-Api-Key: {SECRET}'")
    screen.confirm("Fill the form")
    expect(screen.dialog).to_have_count(0)
    screen.field("Base URL").fill(other.url)
    screen.press("Test")
    expect(screen.dialog).to_contain_text(f"would now go to {other.url}")
    assert other.calls == []
    screen.confirm("Use them")
    expect(screen.verdict).to_have_text("Passed.")
    assert other.calls[0].headers["X-Api-Key"] == SECRET


def test_a_curl_line_that_creates_is_sent_once_after_a_question(screen, serve):
    api = serve({"data": numbered(1, 10)})
    screen.new("")
    screen.press("Paste a curl line")
    screen.field("curl line").fill(f"""curl {api.url}/people --json '{{"name": "Ada"}}'""")
    screen.confirm("Fill the form")
    expect(screen.dialog).to_have_count(0)
    screen.press("Test")
    screen.dialog.get_by_label("Send it once").check()
    assert api.calls == []
    screen.confirm("Continue")
    expect(screen.verdict).to_contain_text("Not tested: paging")
    assert [call.method for call in api.calls] == ["POST"]


def test_what_a_post_is_for_is_saved(screen, serve):
    serve(numbered(1, 2)).connection(method="POST", body={"team": 7}).save("people")
    screen.open("people")
    screen.press("Test")
    screen.dialog.get_by_label("It only reads").check()
    screen.confirm("Continue")
    expect(screen.preview).to_be_visible()
    expect(screen.page.get_by_text("has changed since this test")).to_be_hidden()
    screen.press("Save")
    screen.sees("Saved people.")
    screen.page.reload()
    expect(screen.field("POST is for")).to_have_value("reading")
    screen.test()
    expect(screen.preview).to_be_visible()


def test_an_untested_post_doesnt_look_passed(screen, serve):
    serve(Reply(status=404)).connection(method="POST", auth="bearer", secret=SECRET).save("wrong")
    screen.open("wrong")
    screen.test()
    expect(screen.verdict).to_contain_text("Not tested: auth, response and write")
    expect(screen.page.locator(".verdict.ok")).to_have_count(0)


def test_a_button_runs_the_consent(screen, serve):
    token = {"access_token": "grey5wagtail", "token_type": "Bearer", "refresh_token": SECRET}
    api = serve(lambda call: token if call.path == "/token" else numbered(1, 2))
    urls = {"token_url": f"{api.url}/token", "authorize_url": f"{api.url}/authorize"}
    oauth = {"auth": "oauth2", "oauth_grant": "authorization_code", "client_id": "c"}
    api.connection(**oauth, **urls).save("shop")
    screen.open("shop")
    screen.press("Give consent")
    link = screen.dialog.get_by_role("link")
    link.wait_for()
    screen.confirm("Cancel")
    expect(screen.button("Give consent")).not_to_have_attribute("aria-busy", "true")
    screen.press("Give consent")
    asked = dict(parse_qsl(urlsplit(link.get_attribute("href")).query))
    screen.page.request.get(f"{asked['redirect_uri']}?code=one-code&state={asked['state']}")
    screen.sees("Consent was given")
    assert len(Connection.load("shop").read()) == 2
    assert SECRET not in screen.all_it_holds()


def test_a_device_code_is_shown(screen, serve):
    issued = {"device_code": "d" * 20, "user_code": "WXYZ-1234", "interval": 0.05}
    pending = Reply({"error": "authorization_pending"}, status=400)
    api = serve(lambda call: pending if call.path == "/token" else issued)
    issued["verification_uri"] = f"{api.url}/enter"
    urls = {"token_url": f"{api.url}/token", "device_url": f"{api.url}/device"}
    api.connection(auth="oauth2", oauth_grant="device_code", client_id="c", **urls).save("shop")
    screen.open("shop")
    screen.press("Give consent")
    screen.sees("WXYZ-1234")
    api.script = {"access_token": "grey5wagtail", "token_type": "Bearer", "refresh_token": SECRET}
    screen.sees("Consent was given")
