"""Drives the Chromium that CHROMIUM names, or else the one on PATH."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from rest_connector.demo.api import SampleApi
from rest_connector.web.server import PageServer
from tests.browser.screen import Screen
from tests.saved.conftest import home, no_keyring  # noqa: F401

# Chromium then calls nothing but the page.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MILLISECONDS = 60_000


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.fail("Install chromium, or give its path in the variable CHROMIUM.")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def tab(browser):
    """Every test also shows that no script fails, and that the page calls only its own server."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(PATIENCE_MILLISECONDS)
    page, faults, servers = context.new_page(), [], set()
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    page.on("request", lambda request: servers.add(request.url.split("/")[2]))
    yield Screen(page)
    context.close()
    assert faults == []
    assert len(servers) == 1


@pytest.fixture
def server(home):  # noqa: F811
    with PageServer() as server:
        yield server


@pytest.fixture
def screen(server, tab):
    tab.page.goto(server.link)
    tab.page.get_by_role("link", name="New connection").wait_for()
    return tab


@pytest.fixture
def api():
    with SampleApi() as api:
        yield api
