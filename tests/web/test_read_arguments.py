import io
import shlex

import pyarrow.parquet as pq

from tests import shop
from tests.cli.running import run

# As the page's controls hold them.
TYPED = shop.ARGUMENTS | {
    "pivot": "extras",
    "select": "orderId, p*\nbuyer\nextras\n",
    "exclude": "*.email",
    "dtypes": [["*_ms", "datetime:ms"]],
    "rename": [["orderId", "id"]],
}


def form(server):
    fields = {"base_url": server.url, "query_params": list(shop.QUERY.items())}
    return {"fields": fields, "arguments": TYPED}


def test_a_download_uses_them(ui, serve):
    key = ui.post("downloads", **form(serve(shop.orders)), format="parquet")["id"]
    assert ui.wait(key) == {"state": "done", "rows": 4, "warnings": []}
    file = ui.call("GET", f"/api/downloads/{key}/file").content
    assert pq.read_table(io.BytesIO(file)).to_pylist() == shop.ROWS


def test_a_test_uses_them(ui, serve):
    server = serve(shop.orders)
    report = ui.post("test", **form(server))
    assert [column["name"] for column in report["preview"]["columns"]] == list(shop.ROWS[0])
    assert shop.windows_asked(server) == {min(shop.WINDOWS)}


def test_the_copied_code_uses_them(ui, serve, tmp_path):
    code = ui.post("snippets", **form(serve(shop.orders)))
    exec(code["python"], variables := {})
    assert list(variables["frame"]) == list(shop.ROWS[0])
    words = shlex.split(code["command"].replace("\\\n", ""))
    assert run(*words[1:], "-o", tmp_path / "rows.parquet").exit_code == 0
    assert pq.read_table(tmp_path / "rows.parquet").to_pylist() == shop.ROWS


def test_one_that_the_page_lacks_is_refused(ui):
    fields = {"base_url": "http://127.0.0.1"}
    assert "transform" in ui.refusal("check", fields=fields, arguments={"transform": "x"})["error"]
