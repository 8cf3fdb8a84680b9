"""Reads of data that changes meanwhile, and ends that only look like the end."""

import random
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from rest_connector import IncompleteReadError, RequestError
from tests.loopback import CSV, JSONL, XML, Reply, columns, hang_up

SIZE = 6
STYLES = ["offset", "page"]


def parts(first, last):
    return [{"id": n, "part": f"bolt {n}"} for n in range(first, last + 1)]


def listing(rows, changes, *, total=True, past_end=None, render=None):
    """`changes` maps a request's number to what happens to the rows just before it."""
    lock = threading.Lock()

    def script(call):
        with lock:
            changes.pop(call.number, lambda: None)()
            start = call.integer("offset", max(0, call.integer("page", 1) - 1) * SIZE)
            page, count = rows[start : start + SIZE], len(rows)
        if past_end and not page:
            return Reply({}, status=past_end)
        reply = render(page) if render else Reply({"data": page})
        reply.headers = {"X-Total-Count": count} if total else {}
        return reply

    return script


def splice(rows, start, stop, new=()):
    return lambda: rows.__setitem__(slice(start, stop), new)


def ids(server, style, **fields):
    with server.connection(**{"pagination": style, "concurrency": 1} | fields) as connection:
        return columns(connection.read())["id"]


@pytest.mark.parametrize("concurrency", [1, 5, 16])
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("change", ["insert", "delete"])
def test_each_row_that_stays_arrives_once(serve, change, style, concurrency):
    finished = 0
    for seed in range(10):
        chance = random.Random(f"{seed} {change} {style} {concurrency}")
        rows = parts(1, chance.randint(60, 100))[:: chance.choice([1, -1])]
        at_start, new = {row["id"] for row in rows}, iter(parts(1000, 2000))

        def alter(rows=rows, chance=chance, new=new):
            place = chance.choice([0, chance.randrange(len(rows))])
            count = chance.choice([1, 1, 2, SIZE, SIZE + 3])
            if change == "insert":
                rows[place:place] = [next(new) for _ in range(count)]
            else:
                del rows[place : place + count]

        changes = dict.fromkeys(chance.sample(range(2, 18), 4), alter)
        script = listing(rows, changes, past_end=chance.choice([None, 404]))
        delays = [chance.random() * 0.003 * (concurrency > 1) for _ in range(7)]
        server = serve(lambda c, s=script, d=delays: time.sleep(d[c.number % 7]) or s(c))
        total_path = chance.choice([None, "header:X-Total-Count"])
        try:
            came = Counter(ids(server, style, concurrency=concurrency, total_path=total_path))
        except IncompleteReadError:
            continue
        finished += 1
        assert set(came.values()) == {1}, seed
        assert at_start & {row["id"] for row in rows} <= set(came), seed
    assert finished >= 9


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("count", [1, SIZE, 2 * SIZE + 1, 5 * SIZE])
@pytest.mark.parametrize("total", [True, False])
def test_inserts_at_the_front(serve, style, count, total):
    rows = parts(1, 40)
    server = serve(listing(rows, {4: splice(rows, 0, 0, parts(101, 100 + count))}, total=total))
    assert [n for n in ids(server, style) if n < 100] == list(range(1, 41))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("past_end", [None, 400, 404])
def test_a_deletion_takes_the_last_page_away(serve, style, past_end):
    rows = parts(1, 13)
    server = serve(listing(rows, {3: splice(rows, 0, 1)}, past_end=past_end))
    assert ids(server, style) == list(range(1, 14))


@pytest.mark.parametrize("style", STYLES)
def test_every_row_that_was_read_is_deleted(serve, style):
    rows = parts(1, 40)
    assert ids(serve(listing(rows, {3: splice(rows, 0, 12)})), style) == list(range(1, 41))


RENDERERS = {
    "csv": lambda page: Reply("id,part\n" + "".join(f"{r['id']},x\n" for r in page), CSV),
    "lines": lambda page: Reply("".join(f'{{"id": {r["id"]}}}\n' for r in page), JSONL),
    "xml": lambda page: Reply(
        "<all>" + "".join(f"<item><id>{r['id']}</id></item>" for r in page) + "</all>", XML
    ),
}


@pytest.mark.parametrize("name", RENDERERS)
def test_other_formats(serve, name):
    rows = parts(1, 40)
    changes = {3: splice(rows, 0, 2), 7: splice(rows, 0, 0, parts(90, 92))}
    server = serve(listing(rows, changes, render=RENDERERS[name]))
    assert ids(server, "page") == list(range(1, 41))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("total", [True, False])
def test_a_row_that_is_edited_as_it_shifts_comes_once(serve, style, total):
    rows = parts(1, 20)

    def change():
        rows[SIZE - 1] = {"id": SIZE, "part": "nut"}
        rows.insert(0, {"id": 0, "part": "new"})

    came = ids(serve(listing(rows, {2: change}, total=total)), style)
    assert [n for n in came if n] == list(range(1, 21))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("new", [[], [{"id": 99, "line": -1}]])
def test_rows_that_share_an_id_all_arrive(serve, style, new):
    rows = [{"id": n // 4, "line": n} for n in range(30)]
    server = serve(listing(rows, {3: splice(rows, 0, 0 if new else 1, new)}))
    frame = server.connection(pagination=style, concurrency=1).read()
    assert [n for n in columns(frame)["line"] if n >= 0] == list(range(30))


@pytest.mark.parametrize("style", STYLES)
def test_rows_without_an_id(serve, style):
    rows = [{"level": n // 4} for n in range(30)]
    growth = {n: lambda: rows.append({"level": -1}) for n in range(2, 12)}
    frame = serve(listing(rows, growth)).connection(pagination=style, concurrency=1).read()
    assert columns(frame)["level"][:30] == [n // 4 for n in range(30)]
    with pytest.raises(IncompleteReadError, match="no id"):
        ids(serve(listing(rows, {3: splice(rows, 0, 1)})), style)


@pytest.mark.parametrize("style", STYLES)
def test_a_log_that_grows_with_every_request(serve, style):
    rows = parts(1, 40)
    growth = {n: lambda: rows.extend(parts(len(rows) + 1, len(rows) + 1)) for n in range(500)}
    came = ids(serve(listing(rows, growth)), style)
    assert came == list(range(1, len(came) + 1)) and 40 < len(came) < 100


def test_a_list_that_is_replaced_all_the_time_raises(serve):
    server = serve(
        lambda c: {"total": 50 + c.number, "data": parts(c.number * 9, c.number * 9 + 5)}
    )
    with pytest.raises(IncompleteReadError, match="3 tries"):
        ids(server, "offset")


def test_links_with_a_page_number(serve):
    rows = parts(1, 20)

    def script(call):
        if call.number == 3:
            del rows[0]
        page = call.integer("page", 1)
        link = f"/items?page={page + 1}" if page * SIZE < len(rows) else None
        return {"count": len(rows), "next": link, "results": rows[(page - 1) * SIZE :][:SIZE]}

    assert ids(serve(script), "auto") == list(range(1, 21))


def test_a_cursor_that_includes_its_row(serve):
    def script(call):
        page = parts(call.integer("from", 1), 11)[:4]
        return {"data": page, "upto": page[-1]["id"] if page[-1]["id"] < 11 else None}

    came = ids(serve(script), "cursor", cursor_path="upto", cursor_param="from")
    assert came == list(range(1, 12))


@pytest.mark.parametrize(
    ("tied", "skips"), [(1, False), (2, False), (3, False), (4, True), (9, True)]
)
def test_keyset_ties(serve, tied, skips):
    rows = [{"id": n, "day": n // tied} for n in range(27)]
    server = serve(lambda c: [row for row in rows if row["day"] > c.integer("since", -1)][:SIZE])
    fields = {"cursor_path": "day", "cursor_param": "since"}
    if skips:
        with pytest.raises(IncompleteReadError, match="same day"):
            ids(server, "keyset", **fields)
    else:
        assert ids(server, "keyset", **fields) == list(range(27))


@pytest.mark.parametrize("status", [400, 404])
def test_an_error_at_a_round_limit(serve, status):
    def script(call):
        page = parts(call.integer("offset") + 1, 1000)[:400]
        return {"data": page} | total if page else Reply({}, status=status)

    total = {}
    with pytest.raises(IncompleteReadError, match=r"keyset.*window"):
        ids(serve(script), "offset")
    total = {"total": 1000}
    assert len(ids(serve(script), "offset")) == 1000


def test_an_end_at_ten_thousand_rows_is_logged(serve, caplog):
    server = serve(lambda call: parts(call.integer("offset") + 1, 10_000)[:5000])
    assert len(ids(server, "offset")) == 10_000
    assert "exactly 10,000" in caplog.text


@pytest.mark.parametrize("is_lost", [True, False])
def test_a_retry_on_a_scroll(serve, is_lost):
    pages = iter([parts(1, 2), parts(3, 4), parts(5, 6), parts(7, 8), []])

    def script(call):
        if call.number == 3:
            if is_lost:
                next(pages)
            return hang_up
        return {"data": next(pages), "scroll": "a"} | ({} if is_lost else {"total": 8})

    fields = {"cursor_path": "scroll", "cursor_param": "scroll"}
    if is_lost:
        with pytest.raises(IncompleteReadError, match="sent twice"):
            ids(serve(script), "cursor", **fields)
    else:
        assert ids(serve(script), "cursor", **fields) == list(range(1, 9))


def test_a_cursor_is_asked_for_with_an_empty_one(serve):
    def script(call):
        start = int(call.params.get("mark") or 0)
        has_mark = "mark" in call.params and start < 40
        return {"data": parts(start + 1, 47)[:20], "mark": start + 20 if has_mark else None}

    came = ids(serve(script), "cursor", cursor_path="mark", cursor_param="mark")
    assert came == list(range(1, 48))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("change", [(0, 2, []), (0, 0, parts(90, 91)), (40, 40, parts(41, 42))])
def test_a_resumed_sync_finds_its_place(serve, tmp_path, style, change):
    rows = parts(1, 40)
    script = listing(rows, {4: splice(rows, *change)})
    server = serve(lambda call: Reply({}, status=503) if call.number == 3 else script(call))
    connection = server.connection(pagination=style, concurrency=1, max_retries=0)
    with pytest.raises(RequestError):
        connection.sync(f"sqlite:///{tmp_path}/parts.db", table="parts")
    connection.sync(f"sqlite:///{tmp_path}/parts.db", table="parts")
    with closing(sqlite3.connect(tmp_path / "parts.db")) as database:
        came = [n for (n,) in database.execute("select id from parts order by id")]
    assert [n for n in came if 2 < n < 90] == [row["id"] for row in rows if 2 < row["id"] < 90]


def test_an_offset_that_is_taken_for_a_page_raises(serve):
    server = serve(lambda call: parts(1, 20)[call.integer("page") - 1 :][:SIZE])
    with pytest.raises(IncompleteReadError, match='pagination="offset"'):
        ids(server, "page")


def test_a_time_that_ties_only_across_the_boundary(serve):
    rows = [{"id": n, "paid_at": n - (n == SIZE)} for n in range(20)]
    server = serve(lambda c: [r for r in rows if r["paid_at"] > c.integer("since", -1)][:SIZE])
    with pytest.raises(IncompleteReadError, match="same paid_at"):
        ids(server, "keyset", cursor_path="paid_at", cursor_param="since")


def test_a_scroll_is_not_resumed_past_a_lost_page(serve, tmp_path):
    place = [0]

    def script(call):
        place[0] = place[0] + 2 if "scroll" in call.params else 0
        page = {"data": parts(1, 10)[place[0] :][:2], "scroll": "a"}
        return Reply({}, status=503) if call.number == 3 else page

    connection = serve(script).connection(
        pagination="cursor", cursor_path="scroll", cursor_param="scroll", max_retries=0
    )
    with pytest.raises(RequestError):
        connection.sync(f"sqlite:///{tmp_path}/parts.db", table="parts")
    connection.sync(f"sqlite:///{tmp_path}/parts.db", table="parts")
    with closing(sqlite3.connect(tmp_path / "parts.db")) as database:
        assert database.execute("select count(*) from parts").fetchone() == (10,)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("change", [(0, 2, []), (0, 0, parts(90, 91))])
def test_an_id_in_a_wrapped_record(serve, style, change):
    rows = parts(1, 30)
    edges = lambda page: Reply([{"node": row} for row in page])  # noqa: E731
    server = serve(listing(rows, {3: splice(rows, *change)}, render=edges))
    frame = server.connection(pagination=style, concurrency=1).read()
    assert columns(frame)["node.id"] == list(range(1, 31))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("count", [0, 1, 3])
def test_rows_that_differ_in_each_response(serve, style, count):
    rows, clock = parts(1, 30), iter(range(1000))
    aged = lambda page: Reply([row | {"age": next(clock)} for row in page])  # noqa: E731
    changes = {3: splice(rows, 0, 0, parts(91, 90 + count))}
    came = ids(serve(listing(rows, changes, total=False, render=aged)), style)
    assert came == list(range(1, 31))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", RENDERERS)
def test_an_edit_that_sends_a_row_to_the_end_raises(serve, style, name):
    rows = parts(1, 28)
    changes = {3: lambda: rows.append(rows.pop(2) | {"part": "nut"})}

    def render(page):
        reply = RENDERERS[name](page)
        if page and page[-1]["part"] == "nut":
            reply.body = reply.body.replace("\n3,x", "\n3,y").replace(": 3}", ': 3, "v": 2}')
            reply.body = reply.body.replace(">3</id>", ">3</id><v>2</v>")
        return reply

    with pytest.raises(IncompleteReadError, match="again at the end"):
        ids(serve(listing(rows, changes, render=render)), style)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("style", [*STYLES, "auto"])
@pytest.mark.parametrize("name", RENDERERS)
@pytest.mark.parametrize(
    ("change", "can_go_on"),
    [
        ((0, 0, []), True),
        ((30, 30, parts(91, 92)), True),
        ((0, 0, parts(91, 91)), True),
        ((0, 0, parts(91, 99)), False),
        ((0, 1, []), False),
    ],
)
def test_pages_too_large_to_hold(serve, style, name, change, can_go_on):
    rows = parts(1, 30)
    script = listing(rows, {3: splice(rows, *change)}, render=RENDERERS[name])

    def linked(call):
        reply, page = script(call), call.integer("page", 1)
        if style == "auto" and page * SIZE < len(rows):
            reply.headers["Link"] = f'</items?page={page + 1}>; rel="next"'
        return reply

    if can_go_on:
        assert [n for n in ids(serve(linked), style) if n < 90] == list(range(1, 31))
    else:
        with pytest.raises(IncompleteReadError):
            ids(serve(linked), style)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("style", STYLES)
def test_a_row_comes_again_deep_in_a_large_page(serve, style):
    rows = parts(1, 30)
    changes = {3: splice(rows, 0, 0, parts(91, 95))}
    with pytest.raises(IncompleteReadError, match="too large"):
        ids(serve(listing(rows, changes, total=False, render=RENDERERS["xml"])), style)


def test_a_hedge_on_a_scroll(serve):
    pages, copied = iter([parts(1, 2), parts(3, 4), parts(5, 6), parts(7, 8)]), threading.Event()

    def script(call):
        page = next(pages, [])
        if call.number == 3:
            copied.wait(5)
        elif call.number == 5:
            copied.set()
        return {"data": page, "scroll": "a"}

    with pytest.raises(IncompleteReadError, match="sent twice"):
        ids(serve(script), "cursor", cursor_path="scroll", cursor_param="scroll", hedge_after=0.2)


@pytest.mark.parametrize("total", [True, False])
def test_ids_that_recur_on_every_page_cost_one_request(serve, total):
    rows = [{"id": n % SIZE, "reading": n} for n in range(10 * SIZE)]
    server = serve(listing(rows, {}, total=total))
    assert ids(server, "offset") == [row["id"] for row in rows]
    assert len(server.calls) == 12


@pytest.mark.parametrize("change", [(0, 2, []), (0, 0, parts(90, 91))])
def test_a_shift_under_for_each_and_explode(serve, change):
    lists = {shop: parts(1, 20) for shop in "ab"}
    render = lambda page: Reply([row | {"tags": [1, 1]} for row in page])  # noqa: E731
    scripts = {shop: listing(rows, {}, render=render) for shop, rows in lists.items()}
    changes = {shop: splice(rows, *change) for shop, rows in lists.items()}

    def script(call):
        if call.integer("offset") == 2 * SIZE:
            changes.pop(call.path[-1], lambda: None)()
        return scripts[call.path[-1]](call)

    connection = serve(script).connection(
        resource_path="/{{shop}}", pagination="offset", concurrency=1
    )
    frame = connection.read(for_each=[{"shop": "a"}, {"shop": "b"}], explode="tags")
    assert columns(frame)["id"] == sorted([*range(1, 21)] * 2) * 2
