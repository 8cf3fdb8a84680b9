"""What is chosen in a test's result: an encoding, a list, and the columns."""

import pytest
from playwright.sync_api import expect

from tests.loopback import CSV, XML, Reply

PEOPLE = "id,name\n1,Ann\n2,Søren Muñoz à Besançon\n3,Zoë\n"
ORDERS = [{"id": n, "zip": 1000 + n, "buyerName": f"b{n}", "a, b": "x"} for n in range(1, 31)]


def downloaded(screen):
    screen.press("Download")
    with screen.page.expect_download() as download:
        screen.confirm("Download")
    return download.value.path().read_text().splitlines()


def head(screen, name):
    return screen.preview.get_by_role("columnheader", name=name, exact=True)


def test_an_encoding_is_set_only_when_it_is_picked(screen, serve):
    screen.new(serve(Reply(PEOPLE.encode("cp1252"), CSV)).url)
    screen.test()
    expect(screen.verdict).to_have_text("Failed: format.")
    expect(screen.button("Apply suggestions")).to_have_count(0)
    expect(screen.field("Response encoding")).to_have_value("")
    cards = screen.field("Encodings").get_by_role("listitem")
    lines = cards.locator("p").all_inner_texts()
    assert lines[0] == "2,Søren Muñoz à Besançon"
    assert len(set(lines)) > 1
    assert all(line.startswith("2,S") for line in lines)
    screen.sees("Choose the encoding that reads right")
    screen.press("Use windows-1252")
    expect(screen.preview.get_by_role("cell", name="Zoë")).to_be_visible()
    expect(screen.field("Response encoding")).to_have_value("windows-1252")


def test_the_encodings_show_no_secret(screen, serve):
    secret = "tok-5f1c9a77e2"
    screen.new(serve(Reply(f"a,b\nSøren Muñoz,{secret}\n".encode("cp1252"), CSV)).url)
    screen.field("Authentication type").select_option("bearer")
    screen.field("Secret").fill(secret)
    screen.test()
    expect(screen.field("Encodings")).to_contain_text("Søren Muñoz,***")
    assert secret not in screen.page.content()


@pytest.mark.parametrize(
    ("body", "path", "rows"),
    [
        ({"data": [{"lines": [{"n": 1}]}, {"lines": [{"n": 2}, {"n": 3}]}]}, "data.*.lines", 3),
        (Reply("<r><c><n>1</n></c><c><n>2</n></c><a><d><n>5</n></d></a></r>", XML), "./a/d", 1),
    ],
    ids=["in every record", "of one"],
)
def test_a_list_can_be_picked(screen, serve, body, path, rows):
    screen.new(serve(body).url)
    screen.test()
    screen.raw.get_by_title(f"Take the records from {path}", exact=True).click()
    expect(screen.field("Records path")).to_have_value(path)
    expect(screen.preview.get_by_role("cell")).to_have_count(rows)


def test_a_list_of_a_large_xml_response_can_be_picked(screen, serve):
    cats, dogs = f"<c><t>{'x' * 2500}</t></c>" * 10_000, "<d><n>5</n></d>" * 3
    screen.new(serve(Reply(f"<r><cs>{cats}</cs><ds>{dogs}</ds></r>", XML)).url)
    screen.test()
    screen.page.get_by_role("button", name="./ds/d").click()
    expect(screen.preview.get_by_role("cell")).to_have_text(["5"] * 3)


def test_the_rows_come_first_on_a_small_screen(screen, serve):
    screen.page.set_viewport_size({"width": 1280, "height": 800})
    screen.new(serve(ORDERS).url)
    screen.test()
    expect(screen.preview.get_by_role("cell", name="b8", exact=True)).to_be_in_viewport(ratio=1)
    assert screen.preview.bounding_box()["width"] > 700
    detail = screen.page.get_by_text("Every field is valid")
    expect(detail).to_be_hidden()
    screen.page.get_by_text("checks passed").click()
    expect(detail).to_be_visible()


def test_columns_are_unticked_and_typed(screen, serve):
    screen.new(serve(ORDERS).url)
    screen.unfold("Columns and windows")
    screen.field("Column names").select_option("snake")
    screen.test()
    screen.field("Keep buyer_name").uncheck()
    screen.field("Keep a_b").uncheck()
    expect(screen.field("Exclude")).to_have_value('buyerName\n"a, b"')
    expect(screen.page.get_by_text("The form has changed")).to_be_hidden()
    screen.field("Type of zip").select_option("string")
    expect(head(screen, "zip string")).to_be_visible()
    assert downloaded(screen)[:2] == ["id,zip", "1,1001"]

    screen.field("Keep buyerName").click()
    expect(head(screen, "buyer_name string")).to_be_visible()
    screen.press("Copy as code")
    exec(screen.dialog.locator("pre").first.inner_text(), variables := {})
    assert variables["frame"].iloc[0].to_dict() == {"id": 1, "zip": "1001", "buyer_name": "b1"}


def test_a_type_that_doesnt_fit_can_be_undone(screen, serve):
    screen.new(serve(ORDERS).url)
    screen.test()
    screen.field("Type of buyerName").select_option("integer")
    expect(screen.verdict).to_have_text("Failed: records.")
    screen.press("Undo buyerName as integer")
    expect(head(screen, "buyerName string")).to_be_visible()


def test_windows_are_offered_where_a_placeholder_takes_them(screen, serve):
    screen.new(serve(ORDERS).url, "/since/{{mark}}")
    screen.unfold("Columns and windows")
    screen.field("Start").fill("2025-03-02")
    screen.sees("1 set")
    rows = screen.page.get_by_role("tab", name="Rows")
    expect(rows).to_be_hidden()
    screen.field("Resource path").fill("/{{mark:%Y}}/{{until}}")
    expect(rows).to_be_hidden()
    screen.field("Resource path").fill("/{{shop}}/{{mark}}")
    expect(rows).to_be_visible()
    screen.field("Resource path").fill("/all")
    expect(screen.field("Start")).to_be_hidden()
    assert len(downloaded(screen)) == 31


def test_fields_are_offered_where_they_have_a_use(screen):
    def group(title):
        return screen.page.get_by_role("heading", name=title, exact=True)

    screen.new("http://127.0.0.1")
    screen.unfold("Pace")
    expect(screen.field("Retry on text")).to_be_visible()
    expect(screen.field("Renew token on text")).to_be_hidden()
    screen.field("Authentication type").select_option("oauth2")
    expect(screen.field("Renew token on text")).to_be_visible()
    screen.unfold("Export jobs")
    expect(screen.field("Job status path")).to_be_visible()
    expect(screen.field("Job result path")).to_be_hidden()
    screen.unfold("Paging")
    screen.field("Page size").fill("5")
    screen.field("Method").select_option("PUT")
    expect(group("Export jobs")).to_be_hidden()
    expect(screen.field("Pagination")).to_be_hidden()
    expect(screen.field("Page size")).to_be_visible()
    expect(group("Sending")).to_be_visible()
