"""A secret that a server echoes appears nowhere in part, wherever a message is cut."""

import json
import logging
import pickle
import traceback

import pytest

from rest_connector import Connection, RestConnectorError
from tests.loopback import CSV, XML, Reply

MARKER = "Zq7Xv2Kj9Wm4Rb8Tn3Hc6Yp5Gd1Fs0LwQx7Vz2Jk9Mw4Br8N"
PIECES = {MARKER[at : at + 4] for at in range(len(MARKER) - 3)}
# Every offset up to past the longest cut of 600, and several echoes in each text for speed.
STRIDE = len(MARKER) + 1
ROW = [{"n": 1}]


def echoes(filler):
    return [filler * offset + f"{MARKER}{filler}" * 45 for offset in range(STRIDE)]


def read(connection, folder):
    return connection.read()


def write(connection, folder):
    journal = folder / f"{len(list(folder.iterdir()))}.journal"
    result = connection.write(ROW, on_error="continue", journal=journal)
    assert result.accepted == 0
    return result.outcomes.to_csv() + repr(result)


def sync(connection, folder):
    url = f"sqlite:///{folder / 'db.sqlite'}"
    connection.sync(url, table="t", primary_key="n", incremental_field="at", incremental_param="s")


def diagnose(connection, folder):
    report = connection.test()
    assert not report.ok
    return json.dumps(report.to_dict()) + str(report)


def request(connection, folder):
    return connection.request().body


def download(connection, folder):
    return connection.download(folder / "file")


def as_integer(connection, folder):
    return connection.read(dtypes={"n": "int64"})


def refusal(text):
    return Reply({"message": text}, status=400)


def failure(text):
    return {"ok": False, "error": text}


def undecodable(text):
    return Reply(f"a,b\n1,é{text}é\n".encode("cp1252"), CSV)


POST = {"method": "POST"}
BATCH = POST | {"send_mode": "batch"}
OAUTH = {"auth": "oauth2", "client_id": "shop"}
CASES = {
    "a refused read": (read, refusal, {}),
    "a reported failure": (read, failure, {}),
    "broken JSON": (read, lambda text: Reply(f'[{{"n": {text}'), {}),
    "broken XML": (read, lambda text: Reply(f"<r><{text.strip()}></r>", XML), {}),
    "broken CSV": (read, lambda text: Reply(f'a,b\n1,2\n3,"{text}', CSV), {}),
    "another encoding": (read, undecodable, {}),
    "dtypes": (as_integer, lambda text: [{"n": text}], {}),
    "a token error": (read, lambda text: Reply({"error": text}, status=400), OAUTH),
    "a refused row": (write, refusal, POST),
    "a failed row": (write, failure, POST),
    "a failed batch": (write, failure, BATCH),
    "a batch result": (write, lambda text: {"results": [failure(text)]}, BATCH),
    "a watermark": (sync, lambda text: [{"n": 1, "at": text}], {}),
    "a refused sync": (sync, refusal, {}),
    "a refused test": (diagnose, refusal, {}),
    "a test of another encoding": (diagnose, undecodable, {}),
    "a refused request": (request, refusal, {}),
    "a request's broken body": (request, lambda text: Reply(f'{{"n": {text}'), {}),
    "a refused download": (download, refusal, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_echo_at_any_offset_leaves_no_piece(serve, tmp_path, caplog, case):
    operation, reply, fields = CASES[case]
    caplog.set_level(logging.DEBUG, "rest_connector")
    api = serve(None)
    fields = fields | ({"token_url": f"{api.url}/token"} if fields is OAUTH else {})
    connection = api.connection(**{"auth": "bearer", "secret": MARKER} | fields)
    # Without spaces, no cut can fall between words.
    for text in echoes(" ")[:: len(MARKER) // 4] + echoes("x"):
        api.script = reply(text)
        try:
            shown = operation(connection, tmp_path)
            assert operation in (write, diagnose)
        except RestConnectorError as error:
            shown = "".join(traceback.format_exception(error)) + repr(vars(error))
        assert not [piece for piece in PIECES if piece in shown], shown
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir()).decode("latin-1")
    assert not [piece for piece in PIECES if piece in stored + caplog.text]
    assert api.calls


@pytest.mark.parametrize("piece", [MARKER[:8], MARKER[-8:], MARKER[11:30], MARKER[:-1]])
def test_a_secret_that_the_server_cut_is_masked(serve, piece):
    with pytest.raises(RestConnectorError, match=r"no such token: \*\*\*\.\.\."):
        serve(refusal(f"no such token: {piece}...")).connection(auth="bearer", secret=MARKER).read()


def test_a_word_that_is_also_in_the_secret_stays(serve):
    api = serve(refusal("no production orders"))
    with pytest.raises(RestConnectorError, match="no production orders"):
        api.connection(auth="bearer", secret="production-8Hq2xV7k").read()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("author", "ann-smith-1984"),
        ("keyword", "garden-chairs"),
        ("auth_status", "pending_review"),
        ("key", "SUPPORT-1234"),
        ("key", "B2B-123456"),
    ],
)
def test_ordinary_names_are_not_masked(serve, name, value):
    connection = serve(Reply({name: value}, status=400)).connection(query_params={name: value})
    with pytest.raises(RestConnectorError) as caught:
        connection.read()
    assert "***" not in str(caught.value) + repr(connection)
    assert str(caught.value).count(value) == 2


def test_a_copy_of_a_replaced_secret_stays_masked():
    fields = {"base_url": "https://shop.example", "auth": "bearer", "headers": {"X-Shop": MARKER}}
    copy = Connection(**fields, secret=MARKER).replace(secret="another-one").replace(timeout=5)
    assert MARKER not in repr(copy) + repr(pickle.loads(pickle.dumps(copy)))
    assert MARKER.encode() not in pickle.dumps(copy.replace(headers=None))
