"""Runs the examples in the README and the docs against the sample API.

A page's blocks run in order, in one empty folder. Python blocks share their variables. Of a
console block, the `$ rest-connector` and `$ export` lines run, and a command must succeed unless
the output below it has a line that starts with `Error:`. A variable that an example names as
`secret_env` holds the sample API's secret. A block is passed over when the line above it is
`<!-- not run: reason -->` or `<!-- run by tests/x/test_y.py -->`. A TOML block that starts with
`# name.toml` is written to that file.
"""

import logging
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import keyring
import pytest
from keyring.backends import fail

from rest_connector.demo.api import SECRET, SampleApi

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

BLOCK = re.compile(
    r"^(?: *<!-- *(?P<remark>(?:not run:|run by) [^\n]*?) *-->\n+)?"
    r" *```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```$",
    re.M | re.S,
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """An empty folder, away from the user's own connections and keyring."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(keyring.core, "_keyring_backend", fail.Keyring())
    variables = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(tmp_path))
    variables["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    logger = logging.getLogger("rest_connector")
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    level = logger.level
    with mock.patch.dict(os.environ, variables):
        yield
    logger.setLevel(level)


@every_page
def test_examples_run(page, sandbox):
    with SampleApi() as api:
        text = page.read_text("utf-8").replace("https://api.example.com", api.url)
        for name in re.findall(r"secret[_-]env\W+([A-Z][A-Z0-9_]+)", text):
            os.environ[name] = SECRET
        variables = {"__name__": "__main__"}
        for block in BLOCK.finditer(text):
            code = textwrap.dedent(block["code"])
            if block["remark"]:
                continue
            if block["language"] == "python":
                # Padded, so that a traceback points at the page's own line.
                padding = "\n" * text.count("\n", 0, block.start("code"))
                exec(compile(padding + code, page, "exec"), variables)
            elif named := block["language"] == "toml" and re.match(r"# (\S+\.toml)\n", code):
                Path(named[1]).write_text(code, "utf-8")
            elif block["language"] == "console":
                for command, shown in COMMAND.findall(code):
                    run_command(command, shown)


def run_command(command, shown):
    if command.startswith("export "):
        os.environ.update(word.split("=", 1) for word in shlex.split(command)[1:])
    elif re.match(r"(\w+=\S+ +)*rest-connector\b", command):
        program = f'rest-connector() {{ {shlex.quote(sys.executable)} -m rest_connector "$@"; }}'
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"{program}\n{command}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        said = f"$ {command}\n{done.stdout[-2000:]}{done.stderr}"
        assert "Traceback" not in done.stderr, said
        failed = done.returncode not in (0, 141)  # 141: `head` has seen enough
        assert failed == bool(re.search(r"^Error:", shown, re.M)), said


@every_page
def test_links_and_named_tests_exist(page):
    text = page.read_text("utf-8")
    links = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", BLOCK.sub("", text))
    tests = re.findall(r"<!-- run by ([^\s:]+)", text)
    targets = [page.parent / link for link in links] + [ROOT / test for test in tests]
    assert [str(target) for target in targets if not target.exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_headings_exist(page):
    def anchors(file):
        headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", file.read_text("utf-8")))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\(([\w./-]*)#([^)\s]+)", page.read_text("utf-8"))
    assert [
        (to, at) for to, at in links if at not in anchors(page.parent / (to or page.name))
    ] == []
