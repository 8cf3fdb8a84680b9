"""From the command that starts the page to a read by name, in real processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rest_connector.demo.api import SECRET

PROGRAM = [sys.executable, "-m", "rest_connector"]


@pytest.fixture
def link(home, monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "tests.browser.file_keyring.FileKeyring")
    monkeypatch.setenv("TEST_KEYRING_FILE", str(home.root / "keyring.json"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home.root / "config"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    with subprocess.Popen([*PROGRAM, "ui", "--no-browser"], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


def test_a_connection_is_built_fixed_saved_and_read_by_name(link, tab, api, home):
    page = tab.page
    page.goto(link)
    tab.sees("Connect to your first API")
    assert "token" not in page.url

    tab.new(api.url, "/invoices")
    tab.field("Authentication type").select_option("bearer")
    tab.field("Secret").fill("a-wrong-token")
    tab.test()
    expect(tab.verdict).to_have_text("Failed: auth.")
    failed = page.get_by_role("listitem").filter(has=page.get_by_label("failed"))
    for shown in ("401", "Check “Secret”", " ms"):
        expect(failed).to_contain_text(shown)

    tab.field("Secret").fill(SECRET)
    tab.sees("The form has changed since this test.")
    tab.test()
    tab.press("Apply suggestions")
    expect(tab.verdict).to_have_text("Passed.")
    expect(tab.field("Pagination")).to_have_value("cursor")
    expect(tab.preview.get_by_role("columnheader", name="order integer")).to_be_visible()
    expect(tab.preview.get_by_role("cell", name="in_0001")).to_be_visible()

    tab.save_as("invoices")
    tab.shows("invoices")
    assert SECRET not in tab.all_it_holds() + home.text

    page.reload()
    expect(page.get_by_role("link", name="invoices GET")).to_be_visible()
    expect(tab.field("Secret")).to_have_attribute("placeholder", "Stored in the keyring")
    tab.test()
    expect(tab.verdict).to_have_text("Passed.")
    assert SECRET not in tab.all_it_holds()

    subprocess.run([*PROGRAM, "read", "invoices", "-o", "all.jsonl"], check=True, timeout=120)
    ids = [json.loads(line)["id"] for line in Path("all.jsonl").read_text().splitlines()]
    assert ids == [f"in_{n:04}" for n in range(1, 131)]
