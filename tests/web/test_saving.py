from decimal import Decimal

from rest_connector import Connection
from rest_connector.config import FIELDS
from rest_connector.saved import connections as saved

SHOP = {"base_url": "https://shop.example", "resource_path": "/orders"}


def test_the_form_is_the_declaration(ui):
    told = ui.get("fields")
    fields = {field["name"]: field for field in told["fields"]}
    assert list(fields) == list(FIELDS)
    assert told["groups"][:2] == ["Endpoint", "Authentication"]
    assert fields["header_name"]["when"] == {"auth": ["api_key", "oauth2", "login"]}
    assert (fields["timeout"]["default"], fields["secret"]["secret"]) == ("60", True)
    assert told["keyring"] is True


def test_all_mistakes_come_by_field(ui):
    fields = {"base_url": "shop", "timeout": "soon", "auth": "bearer"}
    assert set(ui.refusal("check", fields=fields)["problems"]) == {"base_url", "timeout", "secret"}
    assert list(ui.post("check", fields=SHOP | {"page_size": "5"})["warnings"]) == ["page_size"]


def test_save_list_rename_duplicate_and_delete(ui, home):
    fields = SHOP | {"auth": "bearer", "secret": "blue-heron-42"}
    opened = ui.post("connections", name=" orders ", fields=fields)
    assert (opened["name"], opened["secrets"]) == ("orders", {"secret": True})
    assert ui.get("connections")["connections"] == [
        {
            "name": "orders",
            "method": "GET",
            "auth": "bearer",
            "url": "https://shop.example/orders",
            "file": str(saved.show("orders").file),
        }
    ]
    ui.post("connections/orders/rename", name="all orders")
    ui.post("connections/all%20orders/duplicate", name="copy")
    assert ui.call("DELETE", "/api/connections/all%20orders").status == 200
    assert saved.names() == ["copy"]
    assert Connection.load("copy") == Connection(**fields)
    assert home.secrets == ["blue-heron-42"]


def test_a_name_that_is_taken_or_unusable_is_refused(ui, home):
    for name in ("a", "b"):
        ui.post("connections", name=name, fields=SHOP)
    before, other = home.text, SHOP | {"timeout": "5"}
    assert "name" in ui.refusal("connections", name="a", fields=other)["problems"]
    assert "name" in ui.refusal("connections", name="a", saved="b", fields=other)["problems"]
    assert "name" in ui.refusal("connections", name="a/b", fields=other)["problems"]
    assert "name" in ui.refusal("connections/a/duplicate", name="b")["problems"]
    assert home.text == before


def test_opening_and_saving_changes_nothing(ui, home):
    original = Connection(
        **SHOP,
        method="POST",
        query_params=["pretty", ["tag", "a"], ["tag", "b"], ["empty", ""]],
        headers={"Accept": "", "X-Api-Key": "blue-heron-42"},
        body={"id": 2**70 + 1, "price": Decimal("0.12345678901234567890"), "password": "a1b2c3d4"},
        null_values=["n/a, really", ""],
        retry_codes=[],
        csv_delimiter="\t",
        verify_tls=False,
        retry_delay=0.25,
        rate_limit="600/min",
    )
    original.save("odd")
    before, opened = home.text, ui.get("connections/odd")
    assert str(2**70 + 1) in opened["fields"]["body"]["json"]
    ui.post("connections", name="odd", saved="odd", fields=opened["fields"])
    assert home.text == before
    assert Connection.load("odd") == original


def test_a_field_that_was_emptied_is_removed(ui):
    ui.post("connections", name="a", fields=SHOP | {"timeout": "5"})
    assert ui.post("connections", name="a", saved="a", fields=SHOP)["fields"] == SHOP


def test_a_change_made_elsewhere_is_overwritten_only_on_purpose(ui):
    revision = ui.post("connections", name="a", fields=SHOP)["revision"]
    saved.edit("a", {"timeout": 5})
    call = {"name": "a", "saved": "a", "fields": SHOP | {"timeout": "9"}}
    assert ui.call("POST", "/api/connections", call | {"revision": revision}).status == 409
    assert Connection.load("a").timeout == 5
    ui.post("connections", **call)
    assert Connection.load("a").timeout == 9


def test_a_connection_stays_in_the_file_that_holds_it(ui, home):
    home.move_to("elsewhere", with_file=False)
    file = ui.post("connections", name="a", fields=SHOP)["file"]
    home.move_to("project")
    assert (
        ui.post("connections", name="a", saved="a", fields=SHOP | {"timeout": "9"})["file"] == file
    )
    assert home.text == ""


def test_a_broken_entry_is_listed_and_can_be_deleted(ui, home):
    home.file.write_text('[connections.bad]\nbase_url = "shop"\n')
    assert "base_url must start" in ui.get("connections")["connections"][0]["error"]
    assert ui.call("DELETE", "/api/connections/bad").status == 200
    assert saved.names() == []
