import threading

import pandas as pd
from playwright.sync_api import expect

from rest_connector.config import FIELDS
from tests import shop
from tests.loopback import CSV, Reply, numbered


def test_pasted_and_uploaded_rows_show_their_requests(screen, serve, tmp_path):
    api = serve({})
    screen.new(api.url, "/people/{{id}}")
    screen.field("Method").select_option("PUT")
    screen.page.get_by_role("tab", name="Dry run").click()
    screen.page.get_by_role("textbox", name="Rows").fill("id,name\n9007199254740993,<b>Zoë</b>")
    screen.press("Show requests")
    requests = screen.page.get_by_role("article")
    expect(requests).to_contain_text(f"PUT {api.url}/people/9007199254740993")
    expect(requests).to_contain_text('{"id":9007199254740993,"name":"<b>Zoë</b>"}')

    pd.DataFrame({"id": [1, 2, 3], "name": list("abc")}).to_parquet(tmp_path / "people.parquet")
    with screen.page.expect_file_chooser() as chooser:
        screen.press("Choose a file…")
    chooser.value.set_files(tmp_path / "people.parquet")
    expect(requests).to_have_count(0)
    screen.press("Show requests")
    expect(requests).to_have_count(3)
    assert api.calls == []


def test_the_whole_read_is_downloaded(screen, api):
    screen.new(api.url, "/orders")
    screen.press("Download")
    screen.dialog.get_by_label("Parquet").check()
    with screen.page.expect_download() as download:
        screen.confirm("Download")
    assert download.value.suggested_filename == "rows.parquet"
    assert pd.read_parquet(download.value.path())["id"].tolist() == list(range(1, 251))


def test_a_download_shows_progress_and_a_failed_one_gives_no_file(screen, serve):
    release, files = threading.Event(), []

    def two_pages(call):
        if not call.params:
            return {"total": 8, "next": "/?page=2", "data": numbered(1, 2)}
        release.wait(60)
        return Reply({"error": "Not today"}, status=403)

    screen.page.on("download", lambda file: files.append(file))
    screen.new(serve(two_pages).url)
    screen.press("Download")
    screen.confirm("Download")
    screen.sees("2 of 8 rows read")
    expect(screen.page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    release.set()
    expect(screen.dialog.get_by_role("alert")).to_contain_text("Not today")
    assert files == []


def test_the_code_is_copied_without_the_secret(screen):
    screen.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    screen.new("https://shop.example", "/orders")
    screen.field("Authentication type").select_option("bearer")
    screen.field("Secret").fill("blue-heron-42")
    screen.press("Copy as code")
    expect(screen.dialog.get_by_role("tabpanel")).to_contain_text('secret_env="API_SECRET"')
    screen.dialog.get_by_role("tab", name="Python").press("ArrowRight")
    screen.confirm("Copy")
    screen.sees("Copied")
    assert screen.page.evaluate("navigator.clipboard.readText()") == (
        "rest-connector read https://shop.example/orders --auth bearer --secret-env API_SECRET"
    )


def test_a_warning_about_rows_shows_and_can_be_heeded(screen):
    screen.new("https://crm.example", "/people")
    screen.field("Method").select_option("PUT")
    screen.page.get_by_role("tab", name="Dry run").click()
    panel = screen.page.get_by_role("tabpanel", name="Dry run")
    panel.get_by_role("textbox", name="Rows").fill("id,age\n1,30\n2,41\n3,n/a")
    screen.press("Show requests")
    screen.sees("'age' is sent as text")
    panel.get_by_text("How the rows are read").click()
    panel.get_by_label("Null values").fill("n/a")
    screen.press("Add column type")
    screen.type_in_turn("id", "string")
    screen.press("Show requests")
    expect(panel.get_by_role("article").first).to_contain_text('{"id":"1","age":30}')


def test_requests_that_arrive_after_an_edit_are_dropped(screen):
    held = []
    screen.new("https://crm.example", "/people")
    screen.field("Method").select_option("PUT")
    screen.page.get_by_role("tab", name="Dry run").click()
    screen.page.get_by_role("textbox", name="Rows").fill("id,age\n1,30")
    screen.page.route("**/api/dry-run", lambda route: held.append(route))
    with screen.page.expect_request("**/api/dry-run"):
        screen.press("Show requests")
    screen.field("Resource path").fill("/others")
    while not held:
        screen.page.wait_for_timeout(20)
    held[0].continue_()
    expect(screen.button("Show requests")).not_to_have_attribute("aria-busy", "true")
    expect(screen.page.get_by_role("article")).to_have_count(0)


def test_a_post_offers_only_what_it_is_for(screen):
    dry_run = screen.page.get_by_role("tab", name="Dry run")
    screen.new("https://crm.example", "/people")
    screen.field("Method").select_option("POST")
    screen.field("Body").fill('{"name": "Ada"}')
    screen.page.get_by_label("POST is for").select_option("writing")
    expect(dry_run).to_be_visible()
    expect(screen.button("Download")).to_be_hidden()
    screen.page.get_by_label("POST is for").select_option("reading")
    expect(screen.button("Download")).to_be_visible()
    expect(dry_run).to_be_hidden()


def test_a_download_shows_why_it_waits_and_what_it_warned_of(screen, serve):
    release = threading.Event()

    def busy_at_first(call):
        if call.number == 1:
            return Reply({}, status=429, headers={"Retry-After": "0.1"})
        release.wait(60)
        return Reply("id;price\n1;1.250\n2;2.500\n", CSV)

    screen.new(serve(busy_at_first).url)
    screen.press("Download")
    screen.confirm("Download")
    expect(screen.dialog.get_by_role("status")).to_contain_text("429 with Retry-After")
    release.set()
    screen.sees("the numbers read two ways")


def test_a_post_with_rows_is_taken_for_a_destination(screen, serve):
    api = serve({})
    screen.new(api.url, "/people")
    screen.field("Method").select_option("POST")
    screen.field("Body").fill('{"name": "Ada"}')
    screen.page.get_by_role("tab", name="Dry run").click()
    screen.page.get_by_role("textbox", name="Rows").fill("name\nBo")
    screen.press("Copy as code")
    expect(screen.dialog.get_by_role("tabpanel")).to_contain_text("connection.write(rows)")
    screen.confirm("Close")
    screen.press("Download")
    screen.confirm("Download")
    screen.sees("This connection writes")
    assert api.calls == []


def test_a_failed_download_offers_its_fix(screen, serve):
    screen.new(serve({"orders": numbered(1, 3)}).url)
    screen.page.locator("summary", has_text="Response").click()
    screen.field("Records path").fill("order")
    screen.press("Download")
    screen.confirm("Download")
    expect(screen.dialog.get_by_role("alert")).to_contain_text("“Records path”")
    screen.confirm("Apply suggestions")
    expect(screen.field("Records path")).to_have_value("orders")
    screen.sees("Passed")


def test_columns_and_windows_are_tested_and_downloaded(screen, serve):
    screen.new(serve(shop.orders).url)
    for pair in shop.QUERY.items():
        screen.press("Add parameter")
        screen.type_in_turn(*pair)
    screen.unfold("Columns and windows")
    typed = {"Select": "orderId\nplacedOn", "Start": "2025-03-02", "Until": "2025-03-06"}
    for label, text in (typed | {"Window": "2d"}).items():
        screen.field(label).fill(text)
    screen.field("Parse dates").check()
    screen.field("Column names").select_option("snake")
    screen.press("Add new name")
    screen.type_in_turn("orderId", "id")
    screen.sees("7 set")
    screen.test()
    expect(screen.preview).to_contain_text("placed_on")
    screen.press("Download")
    with screen.page.expect_download() as download:
        screen.confirm("Download")
    lines = download.value.path().read_text().splitlines()
    assert lines == ["id,placed_on", *(f"{n},2025-03-0{n}" for n in range(2, 6))]


def test_the_fields_of_shapes_and_jobs_have_labels(screen):
    screen.new("http://127.0.0.1")
    screen.unfold("Response")
    expect(screen.field("Records orient")).to_be_visible()
    screen.unfold(FIELDS["job_status_path"].group)
    screen.field("Job status path").fill("/jobs/{{id}}")
    for label in ("Job result path", "Job state path", "Job done", "Job failed"):
        expect(screen.field(label)).to_be_visible()
