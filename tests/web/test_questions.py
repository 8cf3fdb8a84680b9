"""The program, and not only the page's script, holds a call back until it is answered."""

import pytest

from tests.loopback import numbered

SECRET = "blue7heron7standing7still"
SOURCES = {
    "variable": {"auth": "bearer", "secret_env": "SHOP_TOKEN"},
    "file": {"auth": "bearer", "secret_file": "token.txt"},
    "header": {"headers": [["X-Team", "{{env:SHOP_TOKEN}}"]]},
    "parameter": {"query_params": [["k", "{{env:SHOP_TOKEN}}"]]},
    "certificate": {"client_cert": "token.txt"},
}


@pytest.fixture(autouse=True)
def secrets(home, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "token.txt").write_text(SECRET)


def questions(ui, **form):
    calls = {
        "test": {},
        "downloads": {"format": "csv"},
        "consent": {},
        "connections": {"name": "a"},
    }
    return [ui.refusal(path, **form, **more)["question"] for path, more in calls.items()]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("changed", ["base_url", "proxy"])
def test_a_saved_credential_waits_for_an_answer(ui, serve, source, changed):
    own, other = serve([]), serve([])
    opened = ui.post("connections", name="a", fields={"base_url": own.url} | SOURCES[source])
    form = {"saved": "a", "fields": opened["fields"] | {changed: other.url}}
    assert questions(ui, **form) == [{"about": "servers", "servers": [other.url]}] * 4
    assert "question" in ui.refusal("test", allowed=[own.url], **form)
    assert (own.calls, other.calls) == ([], [])
    ui.post("connections", name="a", allowed=[other.url], **form)


@pytest.mark.parametrize(
    "fields",
    [{"auth": "oauth2", "client_id": "c"}, {"auth": "login", "login_body": '{"p": "{{secret}}"}'}],
)
def test_so_does_one_for_a_changed_token_url(ui, serve, fields):
    own, other = serve([]), serve([])
    fields = fields | {"base_url": own.url, "token_url": own.url, "secret_env": "SHOP_TOKEN"}
    fields = ui.post("connections", name="a", fields=fields)["fields"] | {"token_url": other.url}
    assert len(questions(ui, saved="a", fields=fields)) == 4
    assert other.calls == []


@pytest.mark.parametrize(
    "rest", [f" --oauth2-bearer {SECRET}", f" -H 'X-Api-Key: {SECRET}'", f"?api_key={SECRET}"]
)
def test_so_does_a_curl_lines(ui, serve, rest):
    own, other = serve([]), serve([])
    line = f"curl {own.url}/items{rest}"
    form = {"curl": line, "fields": ui.post("curl", line=line)["fields"] | {"base_url": other.url}}
    assert len(questions(ui, **form)) == 4
    assert other.calls == []
    ui.post("test", allowed=[other.url], **form)
    assert SECRET in other.calls[0].target + str(other.calls[0].headers)
    assert SECRET not in ui.heard


def test_so_does_one_that_an_unsaved_form_has_sent(ui, serve):
    fields, other = {"base_url": serve([]).url, "auth": "bearer", "secret": SECRET}, serve([])
    ui.post("test", fields=fields)
    ui.post("test", fields=fields | {"resource_path": "/other"})
    assert len(questions(ui, fields=fields | {"base_url": other.url})) == 4
    ui.post("test", fields=fields | {"base_url": other.url, "secret": "grey5wagtail"})


def test_a_post_waits_for_an_answer(ui, serve):
    api = serve(numbered(1, 2))
    fields = {"base_url": api.url, "method": "POST", "body": '{"query": "x"}'}
    assert ui.refusal("test", fields=fields)["question"] == {"about": "post", "once": True}
    for mode in (None, "once"):
        assert "question" in ui.refusal("downloads", fields=fields, format="csv", mode=mode)
    assert api.calls == []
