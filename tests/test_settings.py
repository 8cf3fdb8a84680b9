import copy
import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rest_connector import ConfigError, Connection
from tests.loopback import columns

BASE = {"base_url": "https://api.example.com"}


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("page_size", " 50 ", 50),
        ("timeout", "2.5", 2.5),
        ("method", " post", "POST"),
        ("response_format", "JSON", "json"),
        ("pagination", "Link-Header", "link_header"),
        ("verify_tls", "no", False),
        ("csv_delimiter", "\t", "tab"),
        ("success_codes", [200, "4xx", "201 - 204"], "200-204;400-499"),
        ("rate_limit", "600 / min", "600/60s"),
        ("null_values", "NA, -", ["NA", "-"]),
        ("headers", "A: 1\n\nB:  10:30 ", {"A": "1", "B": "10:30"}),
        ("records_path", "", None),
    ],
)
def test_values_are_taken_as_people_type_them(name, typed, value):
    assert getattr(Connection(**BASE, **{name: typed}), name) == value


def test_all_mistakes_are_reported_together():
    with pytest.raises(ConfigError) as caught:
        Connection(page_sise=5, batch_size=10_001, method="gett", rate_limit="fast", auth="bearer")
    problems = caught.value.problems
    assert set(problems) == {
        "page_sise",
        "batch_size",
        "method",
        "rate_limit",
        "secret",
        "base_url",
    }
    assert "Did you mean page_size?" in problems["page_sise"]
    assert all(problem in str(caught.value) for problem in problems.values())


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"base_url": "api.example.com"}, "base_url"),
        ({"base_url": "https://me:hunter2@api.example.com"}, "base_url"),
        ({"base_url": "https://api.example.com?key=hunter2"}, "base_url"),
        ({"resource_path": "/a?key=hunter2"}, "resource_path"),
        ({"resource_path": "https://other.example.com/a"}, "resource_path"),
        ({"headers": {"X-Key": "hunter2\r\nEvil: 1"}}, "headers"),
        ({"headers": "hunter2"}, "headers"),
        ({"timeout": float("nan")}, "timeout"),
        ({"page_size": True}, "page_size"),
        ({"response_encoding": "hex"}, "response_encoding"),
        ({"pagination": "cursor", "cursor_path": "c"}, "cursor_param"),
        ({"cursor_path": "next"}, "cursor_path"),
        ({"secret": "hunter2"}, "secret"),
        ({"auth": "bearer", "secret": "hunter2", "secret_env": "TOKEN"}, "secret_env"),
        ({"auth": "oauth2", "client_id": "c", "secret": "hunter2"}, "token_url"),
        ({"method": "POST", "request_format": "form", "send_mode": "batch"}, "send_mode"),
    ],
)
def test_a_mistake_names_its_field_and_quotes_no_secret(fields, culprit):
    with pytest.raises(ConfigError) as caught:
        Connection(**BASE | fields)
    assert list(caught.value.problems) == [culprit]
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "detail", "hint"),
    [
        ({"page_sise": 5}, "page_sise isn't a field.", "Did you mean page_size?"),
        ({"decimal": "coma"}, "decimal must be auto, point or comma.", "Did you mean comma?"),
        ({"decimal": "x"}, "decimal must be auto, point or comma.", None),
        (
            {"resource_path": "/a?b=1"},
            "resource_path must not hold a query or fragment.",
            "Put parameters in query_params.",
        ),
    ],
)
def test_advice_on_a_mistake_is_its_hint(fields, detail, hint):
    with pytest.raises(ConfigError) as caught:
        Connection(**BASE | fields)
    error = caught.value
    assert (error.detail, error.hint, error.suggested) == (detail, hint, {})
    assert error.problems == dict.fromkeys(fields, str(error))


def test_a_field_that_is_switched_off_is_logged(caplog):
    Connection(**BASE, response_format="json", csv_delimiter="tab")
    assert "csv_delimiter has no effect unless response_format is auto or csv" in caplog.text


def test_replace_gives_a_changed_copy():
    first = Connection(**BASE, pagination="cursor", cursor_path="c", cursor_param="c", timeout=5)
    second = first.replace(pagination="page", timeout=None)
    assert (first.pagination, first.timeout) == ("cursor", 5)
    assert second == Connection(**BASE, pagination="page")


def test_a_connection_is_immutable():
    body = {"q": [1]}
    connection = Connection(**BASE, method="POST", body=body)
    body["q"].append(2)
    connection.body["q"].append(3)
    assert connection.body == {"q": [1]}
    with pytest.raises(AttributeError):
        connection.timeout = 1
    with pytest.raises(TypeError):
        Connection("https://api.example.com")


def test_a_used_connection_pickles_and_serves_many_threads(serve):
    server = serve(lambda call: [{"q": call.params["q"], "by": call.headers["Authorization"]}])
    connection = server.connection(auth="bearer", secret="t-12345678", query_params="bare")
    connection.read(params={"q": 0})
    twin = pickle.loads(pickle.dumps(connection))
    assert twin == connection == copy.deepcopy(connection)
    with twin, ThreadPoolExecutor(8) as pool:
        frames = list(pool.map(lambda n: twin.read(params={"q": n}), range(16)))
    assert [columns(f) for f in frames] == [
        {"q": [str(n)], "by": ["Bearer t-12345678"]} for n in range(16)
    ]


@pytest.mark.parametrize(
    ("base", "path", "target"),
    [
        ("/v2", "a", "/v2/a"),
        ("/v2/", "/a/", "/v2/a/"),
        ("/v2/", "", "/v2/"),
        ("", "/a b/é%2F", "/a%20b/%C3%A9%2F"),
    ],
)
def test_the_base_path_is_kept(serve, base, path, target):
    server = serve([])
    server.connection(base_url=server.url + base, resource_path=path).read()
    assert server.calls[0].target == target


def test_own_headers_beat_the_defaults(serve):
    server = serve([])
    server.connection().read()
    server.connection(headers={"accept": "text/csv", "User-Agent": ""}).read()
    usual, own = (call.headers for call in server.calls)
    assert usual["User-Agent"].startswith("rest-connector/")
    assert (own.get_all("Accept"), own["User-Agent"]) == (["text/csv"], None)


def test_repr_masks_a_credential_under_any_name():
    assert "Zq7hunter2Xy" not in repr(Connection(**BASE, headers={"X-Own": "Bearer Zq7hunter2Xy"}))


def test_the_signature_lists_the_fields():
    assert inspect.signature(Connection).parameters["page_size"].default == 100


def test_generated_files_are_current():
    script = Path(__file__).parent.parent / "scripts" / "generate.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
