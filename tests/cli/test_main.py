import re
import subprocess
import sys
from pathlib import Path

import pytest

from rest_connector import __version__
from rest_connector.cli.main import COMMANDS
from rest_connector.cli.output import Exit, flag_of
from rest_connector.config import FIELDS, GROUPS
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS
from tests.cli.running import run

PAGE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_docs(name):
    assert re.search(rf"^  {name} ", run("--help").stdout, re.M)
    assert run(name, "--help").stdout.startswith(f"Usage: rest-connector {name}")
    assert f"| [`{name}`](" in PAGE


@pytest.mark.parametrize("name", [*COMMANDS, "connections add", "connections edit"])
def test_help_fits_a_screen(name):
    assert len(run(*name.split(), "--help").stdout.splitlines()) <= 55


def test_sync_shows_its_rarer_flags_on_request():
    short, whole = run("sync", "--help").stdout, run("sync", "--help-all").stdout
    assert "-k, --primary-key" in short and "--help-all" in short and "--max-delete" not in short
    for name in SYNC_ARGUMENTS:
        assert re.search(rf"{flag_of(name)}\s", whole)


def test_the_docs_give_every_exit_code():
    assert {int(code) for code in re.findall(r"^\| (\d+) \|", PAGE, re.M)} == {0, *Exit}


def test_every_field_has_a_flag_under_its_group():
    text = run("read", "--help-all").stdout
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.M))
    assert list(sections) == ["Options", *GROUPS]
    for name, field in FIELDS.items():
        assert re.search(rf"{flag_of(name)}\s", sections[field.group])


@pytest.mark.parametrize("arguments", [["--help"], ["read", "--help"]])
def test_help_imports_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rest_connector", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.M))
    assert "click" in imported
    assert not imported & {"pandas", "pyarrow", "numpy", "requests"}


def test_version():
    assert run("--version").stdout == f"rest-connector {__version__}\n"


def test_a_mistyped_command_gets_the_nearest():
    result = run("raed")
    assert result.exit_code == Exit.USAGE
    assert "Did you mean read?" in result.stderr
