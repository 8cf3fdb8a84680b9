"""A snippet, when run, makes the connection that it was made from."""

import decimal
import shutil
import subprocess

import click
import pytest
from click.testing import CliRunner

from rest_connector import Connection
from rest_connector.cli.options import connection_command, connection_from
from rest_connector.config.snippets import command_line, python_snippet
from tests.saved.test_secrets import HOLDING_A_SECRET, SECRET

AWKWARD = 'it\'s "$(touch x)" `y` \\ \x1b[31m é'
FIELDS = {
    "base_url": "https://shop.example",
    "resource_path": "/v1/a b",
    "method": "POST",
    "query_params": [["q", AWKWARD], ["q", "-2"], "pretty", ["token", "from-t"]],
    "headers": {"X-Api-Key": "from-k", "Accept": ""},
    "body": '{"a": 1,\n "credentials": ["from-c"]}',
    "verify_tls": False,
    "null_values": ["NA", "-"],
    "retry_codes": [],
    "records_path": "links[rel='x']",
    "proxy": "http://from:p@proxy.example:1",
}
VARIABLES = {
    "API_TOKEN": "from-t",
    "API_X_API_KEY": "from-k",
    "API_CREDENTIALS": '["from-c"]',
    "API_PROXY_USER": "from:p",
}


def run_python(snippet):
    names = {}
    exec(snippet, names)
    return names["connection"]


def run_in_shell(line):
    made = []

    @connection_command()
    @click.argument("url")
    def command(url, flags):
        made.append(connection_from(url, flags))

    script = line.replace("rest-connector read", r"printf '%s\0'", 1)
    printed = subprocess.run([shutil.which("bash"), "-c", script], capture_output=True, check=True)
    CliRunner().invoke(command, printed.stdout.decode().split("\0")[:-1], catch_exceptions=False)
    return made[0]


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    "body", [FIELDS["body"], {"n": decimal.Decimal("1.10"), "credentials": ["from-c"], "x": None}]
)
def test_python(body):
    fields = FIELDS | {"body": body}
    assert run_python(python_snippet(fields, then="")) == Connection(**fields)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
@pytest.mark.parametrize("change", [{}, {"query_params": {"a=b": " c "}}])
def test_command_line(change):
    line = command_line(FIELDS | change)
    assert "\x1b" not in line
    assert run_in_shell(line) == Connection(**FIELDS | change)


@pytest.mark.parametrize("fields", HOLDING_A_SECRET)
def test_no_secret_is_shown(fields):
    fields = {"base_url": "https://shop.example"} | fields
    assert SECRET not in python_snippet(fields) + command_line(fields)
