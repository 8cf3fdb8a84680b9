"""By keyboard, in light and dark, and at phone width."""

import re

import pytest
from playwright.sync_api import expect

from rest_connector import Connection

FOCUS_SHOWS = """() => [document.activeElement, document.activeElement.closest("label")].some(
    (node) => node && getComputedStyle(node).outlineStyle !== "none")"""
TOO_WIDE = """[...document.querySelectorAll("html, main, .results, .settings, dialog")]
    .filter((node) => node.scrollWidth > node.clientWidth).length"""
COLOUR = """(name) => {
    document.body.style.outlineColor = `var(--${name})`;
    return getComputedStyle(document.body).outlineColor;
}"""


def tab_to(page, target):
    target.wait_for()
    for _ in range(80):
        page.keyboard.press("Tab")
        if not page.evaluate("document.activeElement === document.body"):
            assert page.evaluate(FOCUS_SHOWS)
        if target.evaluate("(node) => node === document.activeElement"):
            return
    pytest.fail("The keyboard can't reach it.")


def test_the_keyboard_is_enough(screen, api):
    page, keys = screen.page, screen.page.keyboard
    tab_to(page, page.get_by_role("link", name="New connection"))
    keys.press("Enter")
    expect(screen.field("Base URL")).to_be_focused()
    screen.type_in_turn(api.url, "/products/by-cursor")
    keys.press("Control+Enter")
    tab_to(page, screen.button("Apply suggestions"))
    keys.press("Enter")
    expect(screen.verdict).to_have_text("Passed.")
    keys.press("Control+s")
    expect(screen.field("Name")).to_be_focused()
    keys.type("products\n")
    screen.shows("products")
    assert len(Connection.load("products").read()) == 120

    expect(screen.dialog).to_have_count(0)
    tab_to(page, screen.field("Resource path"))
    with page.expect_response("**/api/connections"):
        keys.press("Control+s")
    expect(screen.field("Resource path")).to_be_focused()


def test_every_control_has_a_name(screen):
    screen.new("https://shop.example")
    screen.field("Method").select_option("POST")
    screen.field("Authentication type").select_option("oauth2")
    screen.press("Add header")
    screen.page.get_by_role("tab", name="Dry run").click()
    for group in screen.page.locator("summary").all():
        group.click()
    screen.field("Sheet").wait_for()
    tree = screen.page.locator("body").aria_snapshot()
    controls = re.findall(r"- '?(?:textbox|combobox|checkbox|radio|button|link|tab)\b(.*)", tree)
    assert len(controls) > 60
    assert [rest for rest in controls if not rest.startswith(' "')] == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_light_and_dark(screen, scheme):
    def luminance(name):
        parts = [int(n) / 255 for n in re.findall(r"\d+", screen.page.evaluate(COLOUR, name))]
        linear = [n / 12.92 if n <= 0.04045 else ((n + 0.055) / 1.055) ** 2.4 for n in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    screen.page.emulate_media(color_scheme=scheme)
    assert (luminance("page") < 0.5) == (scheme == "dark")
    for ground in ("page", "surface", "sunken"):
        for ink in ("text", "muted", "accent", "ok", "warning", "failed"):
            darker, lighter = sorted([luminance(ground), luminance(ink)])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (ink, ground)


def test_it_fits_a_phone(screen, api):
    page, name = screen.page, "orders with a name that is far too long for a phone"
    Connection(base_url=api.url, resource_path="/orders", headers={"X-Team": "a"}).save(name)
    page.set_viewport_size({"width": 360, "height": 720})
    page.reload()
    page.get_by_role("link", name=name).click()
    screen.test()
    expect(screen.verdict).to_be_in_viewport()
    expect(screen.button("Save")).to_be_in_viewport(ratio=1)
    screen.press("Copy as code")
    screen.dialog.wait_for()
    expect(screen.dialog.locator("pre").first).to_have_css("white-space", "pre")
    assert page.evaluate(TOO_WIDE) == 0
    page.keyboard.press("Escape")
    screen.field("All connections").click()
    expect(page.get_by_role("link", name=name)).to_be_visible()
    assert page.evaluate(TOO_WIDE) == 0
