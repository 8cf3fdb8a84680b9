import base64
from urllib.parse import parse_qsl

import pytest

from rest_connector.cli.output import Exit
from tests.cli.running import Terminal, run
from tests.loopback import CSV, Reply

MARKER = "s3cr3t-marker"
ROWS = [{"n": 1}]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def test_flags_add_to_the_url_and_replace_by_name(serve):
    server = serve(ROWS)
    result = run(
        "read", f"{server.url}/v1/a%2Fb?keep=x%26y&tag=old&bare#part",
        "-p", "tag=a", "--param", "tag=b=c", "-H", "X-One: 1", "--header", "X-Two: a: b",
    )  # fmt: skip
    assert (result.exit_code, result.stdout, result.stderr) == (0, "n\n1\n", "")
    assert server.calls[0].target == "/v1/a%2Fb?keep=x%26y&bare&tag=a&tag=b%3Dc"
    assert [server.calls[0].headers[name] for name in ("X-One", "X-Two")] == ["1", "a: b"]


def test_a_resource_path_goes_below_the_whole_url(serve):
    server = serve(ROWS)
    run("read", f"{server.url}/v2?a=1", "--resource-path", "orders")
    assert server.calls[0].target == "/v2/orders?a=1"


def test_switches_and_repeated_words(serve):
    server = serve(Reply("1,NA\n2,-\n", CSV))
    flags = ["--no-csv-header", "--null-values", "NA", "--null-values", "-"]
    assert run("read", server.url, *flags).stdout == "column_1,column_2\n1,\n2,\n"


def test_a_body_from_a_file_as_windows_saves_it(serve, tmp_path):
    server = serve(ROWS)
    (tmp_path / "query.json").write_bytes('{"city": "Łódź"}\r\n'.encode("utf-8-sig"))
    run("read", server.url, "-X", "post", "--body-file", tmp_path / "query.json")
    assert (server.calls[0].method, server.calls[0].json) == ("POST", {"city": "Łódź"})


def test_flags_change_a_saved_connection_for_one_run(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "connections.toml").touch()
    server = serve(ROWS)
    server.connection(query_params={"a": 1, "b": 2}, headers={"X-A": "1", "X-B": "2"}).save("shop")
    assert run("read", "shop", "-p", "b=3", "-H", "x-b: 3").stdout == "n\n1\n"
    run("read", "shop")
    assert [call.params for call in server.calls] == [{"a": "1", "b": "3"}, {"a": "1", "b": "2"}]
    assert [(c.headers["X-A"], c.headers["X-B"]) for c in server.calls] == [("1", "3"), ("1", "2")]


def test_all_mistakes_are_reported_together_with_their_flags():
    result = run("read", "http://127.0.0.1/", "--page-size", "many", "--pagination", "ofset")
    assert result.exit_code == Exit.USAGE
    for words in ("page_size must be", "Did you mean offset?", "--page-size"):
        assert words in result.stderr


def test_credentials_in_the_url_authenticate_and_are_never_shown(serve):
    server = serve(Reply({"error": "no"}, status=401))
    result = run("read", server.url.replace("//", f"//shop%40eu:{MARKER}%2F@"), "-v")
    assert server.calls[0].headers["Authorization"] == basic(f"shop@eu:{MARKER}/")
    assert result.exit_code == Exit.REQUEST
    assert MARKER not in result.output


@pytest.mark.parametrize(
    "arguments",
    [
        [f"http://user:{MARKER}@127.0.0.1/"],
        ["read", f"127.0.0.1/orders?key={MARKER}"],
        ["read", f"ftp://user:{MARKER}@127.0.0.1/"],
        ["read", f"http://user:{MARKER}@127.0.0.1/", "--auth", "bearer"],
        ["read", f"http://user:{MARKER}/x@127.0.0.1/"],
        ["read", "http://127.0.0.1/", "-H", "Authorization:", "Bearer", MARKER],
        ["read", "http://127.0.0.1/", "-H", f"Authorization Bearer {MARKER}"],
        ["read", "http://127.0.0.1/", f"--secrte={MARKER}"],
        ["read", "http://127.0.0.1/", "--password-env", MARKER],
        ["read", "http://127.0.0.1/", "--password-file", MARKER],
    ],
)
def test_wrong_usage_never_quotes_a_credential(arguments):
    result = run(*arguments)
    assert result.exit_code == Exit.USAGE
    assert MARKER not in result.output


@pytest.mark.parametrize("source", ["env", "file"])
@pytest.mark.parametrize("field", ["password", "refresh_token"])
def test_oauth_secrets_from_a_variable_or_a_file(serve, tmp_path, field, source):
    server, tokens = serve(ROWS), serve({"access_token": "abcdef", "token_type": "Bearer"})
    (tmp_path / "secret").write_text(f"{MARKER}\n")
    result = run(
        "read", server.url, "--auth", "oauth2", "--token-url", tokens.url, "--oauth-grant", field,
        "--username", "shop", f"--{field.replace('_', '-')}-{source}",
        {"env": "HELD", "file": tmp_path / "secret"}[source],
        env={"HELD": MARKER},
    )  # fmt: skip
    assert result.exit_code == 0
    assert dict(parse_qsl(tokens.calls[0].body.decode()))[field] == MARKER


def test_without_a_terminal_a_missing_secret_is_an_error(serve):
    result = run("read", serve(ROWS).url, "--auth", "bearer", input="meant for another program\n")
    assert result.exit_code == Exit.USAGE
    assert "--secret-env" in result.stderr


def test_ask_secret_takes_standard_input(serve):
    server = serve(ROWS)
    result = run("read", server.url, "--auth", "bearer", "--ask-secret", input=f"{MARKER}\n")
    assert server.calls[0].headers["Authorization"] == f"Bearer {MARKER}"
    assert MARKER not in result.output


@pytest.mark.parametrize(
    ("flags", "prompt", "header"),
    [
        (["--auth", "bearer"], "Token:", f"Bearer {MARKER}"),
        (["--auth", "basic", "--username", "shop"], "none):", basic(f"shop:{MARKER}")),
    ],
)
def test_a_terminal_is_asked_for_a_missing_secret(serve, flags, prompt, header):
    server = serve(ROWS)
    with Terminal("read", server.url, *flags) as terminal:
        # The space comes once echo is off. What is typed before that is dropped.
        terminal.wait_for(f"{prompt} ")
        terminal.type(MARKER)
        assert terminal.finish() == 0
    assert server.calls[0].headers["Authorization"] == header
    assert MARKER not in terminal.text
