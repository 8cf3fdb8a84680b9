"""Errors show their settings as the running command's flags."""

import pytest

from rest_connector import Connection, ParseError
from tests.cli.running import run
from tests.loopback import Reply


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("`first_page=0`", "--first-page 0"),
        ("`check_total=False`", "--no-check-total"),
        ("`csv_header=True`", "--csv-header"),
        ('`records_path="my rows"`', "--records-path 'my rows'"),
        ("`headers` or `query_params`", "-H or -p"),
        ("`dtypes` and `limit`", "--dtype and --limit"),
        # read has no such flags.
        ('`sheet` and `on_error="continue"`', 'sheet and on_error="continue"'),
    ],
)
def test_a_hint_shows_settings_as_flags(monkeypatch, setting, shown):
    def fail(*arguments, **keywords):
        raise ParseError("It failed.", hint=f"Set {setting}.")

    monkeypatch.setattr(Connection, "read_to", fail)
    assert run("read", "http://127.0.0.1/").stderr == f"Error: It failed. Set {shown}.\n"


def test_a_servers_words_never_become_flags(serve):
    server = serve(Reply({"message": "Set `verify_tls=False` and page_size=5."}, status=400))
    text = run("read", server.url).stderr
    assert "`verify_tls=False`" in text
    assert "verify-tls" not in text and "--page-size" not in text


def test_each_problem_gets_its_flag():
    text = run("read", "http://127.0.0.1/", "--pagination", "cursor").stderr
    assert text.endswith("On the command line: --cursor-path, --cursor-param\n")
