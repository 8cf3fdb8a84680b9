import os
import signal
import subprocess
import sys
import textwrap

import pytest

from rest_connector import AuthError, Connection
from rest_connector.demo.api import SECRET, USER, SampleApi
from rest_connector.demo.steps import STEPS
from tests.cli.running import PROGRAM, run
from tests.loopback import Reply

BY_CURSOR = {"pagination": "cursor", "cursor_path": "next_cursor", "cursor_param": "cursor"}
BY_KEY = {"pagination": "keyset", "cursor_path": "id", "cursor_param": "after_id"}


@pytest.fixture(scope="module")
def api():
    with SampleApi() as api:
        yield api


def test_the_demo_prints_its_code_and_results_and_leaves_nothing(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proxy = serve(Reply(status=403))
    result = run("demo", env={"http_proxy": proxy.url, "no_proxy": None, "NO_PROXY": None})
    assert (result.exit_code, result.stderr) == (0, "")
    for source in STEPS.values():
        assert textwrap.indent(textwrap.dedent(source).strip(), "    ") in result.stdout
    for words in ("250 rows", "120 rows", "130 rows", "00007919", "cursor_path", "120 products"):
        assert words in result.stdout
    for counts in ("2 accepted, 1 rejected, 0 unknown", "1 accepted, 0 rejected, 0 unknown"):
        assert counts in result.stdout
    assert "0 created, 1 updated, 1 deleted, 1 unchanged" in result.stdout
    assert "2 tables loaded." in result.stdout
    assert (os.listdir(), proxy.calls) == ([], [])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_serve_prints_only_the_url_and_serves_until_it_is_stopped():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "demo", "--serve"], **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            assert len(Connection(base_url=url, resource_path="/orders").read()) == 250
            process.send_signal(signal.SIGTERM)
            assert process.communicate(timeout=30) == ("", "")
        finally:
            process.kill()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/products.csv", {}),
        ("/products/by-link", {}),
        ("/products/by-page", {"pagination": "page", "size_param": "per_page"}),
        ("/products/by-offset", {"pagination": "offset", "size_param": "limit"}),
        ("/products/by-cursor", BY_CURSOR),
        ("/products/by-keyset", BY_KEY),
        ("/products/search", BY_CURSOR | {"method": "POST", "body": {}, "page_in": "body"}),
    ],
)
def test_each_way_of_paging_gives_the_products(api, path, fields):
    frame = Connection(base_url=api.url, resource_path=path, **fields).read()
    assert frame["id"].tolist() == list(range(1, 121))


@pytest.mark.parametrize("path", ["/basic/orders", "/key/orders", "/oauth/orders"])
def test_each_auth_mode_guards_the_orders(api, path):
    fields = {
        "/basic/orders": {"auth": "basic", "username": USER},
        "/key/orders": {"auth": "api_key"},
        "/oauth/orders": {
            "auth": "oauth2",
            "client_id": USER,
            "token_url": f"{api.url}/oauth/token",
        },
    }[path]
    orders = Connection(base_url=api.url, resource_path=path, secret=SECRET, **fields)
    assert len(orders.read(params={"updated_since": "2025-01-11T00:00:00Z"})) == 11
    with pytest.raises(AuthError):
        orders.replace(secret="another").read()
