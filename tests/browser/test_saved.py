"""Saving, renaming and deleting lose nothing, and tell what happened."""

from playwright.sync_api import expect

from rest_connector import Connection
from rest_connector.saved import connections as saved
from tests.loopback import Reply
from tests.saved.test_removing import BEARER, SECRET, SHOP, locked

BY_HAND = f"""\
format_version = 1

# [connections.retired]
# base_url = "https://old.example"
# Ask finance first.
[connections.shop]  # production
base_url = "{SHOP}"
null_values = [
  "NA",  # from R
]

# The weather.
[connections.weather]
base_url = "https://weather.example"
"""


def test_comments_outlive_rename_save_and_delete(screen, home):
    home.file.write_text(BY_HAND)
    screen.open("shop")
    screen.field("Resource path").fill("/mine")
    screen.press("Rename")
    screen.field("Name").fill("store")
    screen.confirm("Rename")
    screen.sees("Renamed shop to store.")
    renamed = BY_HAND.replace("connections.shop", "connections.store")
    assert home.text == renamed
    screen.sees("Unsaved changes")
    screen.press("Save")
    screen.sees("Saved store.")
    assert home.text == renamed.replace("\n]\n", '\n]\nresource_path = "/mine"\n')
    screen.press("Delete")
    screen.confirm("Delete")
    screen.sees("Deleted store.")
    assert "# [connections.retired]" in home.text


def test_a_changed_list_keeps_its_comments(screen, home):
    home.file.write_text(BY_HAND)
    screen.open("shop")
    screen.unfold("Response")
    screen.field("Null values").fill("NA, nil")
    screen.press("Save")
    screen.sees("Saved shop.")
    assert home.text == BY_HAND.replace("# from R\n", '# from R\n  "nil",\n')


def test_a_connection_removed_elsewhere_is_saved_anew(screen):
    saved.save("shop", BEARER)
    screen.open("shop")
    screen.field("Resource path").fill("/mine")
    saved.remove("shop")
    screen.press("Save")
    screen.sees("shop is no longer in")
    expect(screen.field("Secret")).to_be_focused()
    screen.field("Secret").fill(SECRET)
    screen.press("Save")
    screen.sees("Save shop anew?")
    screen.confirm("Save")
    screen.sees("Saved shop.")
    expect(screen.page.get_by_text("no longer in")).to_have_count(0)
    assert Connection.load("shop") == Connection(**BEARER, resource_path="/mine")


def test_the_other_files_connection_is_not_taken_for_the_removed_one(screen, home):
    home.move_to("bare", with_file=False)
    saved.save("shop", {"base_url": SHOP})
    home.move_to("project")
    saved.save("shop", {"base_url": SHOP})
    screen.open("shop")
    saved.remove("shop")
    screen.press("Delete")
    screen.sees("shop is no longer in")
    screen.field("Resource path").fill("/mine")
    screen.save_as("mine")
    screen.sees("Saved mine.")
    assert [saved.show(name).url for name in ("mine", "shop")] == [f"{SHOP}/mine", SHOP]


def test_a_removed_connections_variable_still_asks_about_its_server(screen, serve, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    first, second = serve(Reply([])), serve(Reply([]))
    saved.save("shop", {"base_url": first.url, "auth": "bearer", "secret_env": "SHOP_TOKEN"})
    screen.open("shop")
    saved.remove("shop")
    screen.field("Base URL").fill(second.url)
    screen.press("Test")
    screen.sees("Use the credentials for another server?")
    assert second.calls == []


def test_pasted_rows_are_asked_about(screen):
    saved.save("orders", {"base_url": SHOP, "resource_path": "/orders/{{id}}"})
    saved.save("other", {"base_url": SHOP})
    screen.open("orders")
    screen.page.get_by_role("tab", name="Rows").click()
    rows, other = screen.page.get_by_role("textbox", name="Rows"), screen.page.get_by_text("other")
    rows.fill("id\n1")
    other.first.click()
    screen.sees("The rows that you gave aren't kept.")
    screen.confirm("Keep editing")
    expect(rows).to_have_value("id\n1")
    other.first.click()
    screen.confirm("Discard")
    screen.shows("other")


def test_delete_tells_what_is_left(screen, home, monkeypatch):
    home.move_to("bare", with_file=False)
    users = saved.save("shop", {"base_url": SHOP}).file
    home.move_to("project")
    saved.save("shop", BEARER)
    screen.open("shop")
    monkeypatch.setattr(home.keyring, "get_password", locked)
    screen.press("Delete")
    screen.confirm("Delete")
    screen.sees("any secrets of shop are still in it")
    screen.sees(f"Another connection named shop is saved in {users}")
    assert "Deleted" not in screen.page.content()
    assert SECRET not in screen.all_it_holds()


def test_a_broken_file_is_not_taken_for_an_empty_one(screen, home):
    home.file.write_text(BY_HAND.replace("shop]", "shop"))
    screen.page.reload()
    screen.sees("The saved connections can't be read")
    expect(screen.page.get_by_role("main")).to_contain_text("line 6")
    home.file.write_text(BY_HAND)
    screen.press("Try again")
    screen.sees("Choose a connection")
