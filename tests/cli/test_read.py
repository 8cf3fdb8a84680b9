import io
import json
import os
import signal
import subprocess
import threading

import pandas as pd
import pytest

from rest_connector.cli.output import Exit
from tests.cli.running import PROGRAM, Terminal, run
from tests.loopback import Reply, numbered

HOSTILE = "\x1b]0;title\x07\x9b2J\u202e[red]x[/red]:smile:"
RAW = [b"\x1b]", b"\x07", "\x9b".encode(), "\u202e".encode(), b"\x7f"]


def second_page(response):
    first = {"data": numbered(1, 3), "next": "/items?page=2"}
    return lambda call: response if "page" in call.params else first


def test_piped_output_is_utf8_csv_in_any_locale(serve):
    server = serve([{"city": "東京", "zip": "007"}, {"city": "Zürich, CH"}])
    locale = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0"}
    done = subprocess.run(
        [*PROGRAM, "read", server.url], capture_output=True, env=os.environ | locale
    )
    assert done.stdout.decode() == 'city,zip\n東京,007\n"Zürich, CH",\n'
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_arguments_of_a_read(serve):
    server = serve([{"id": n, "at": "2025-03-01T10:00:00Z", "tags": ["a"]} for n in range(5)])
    flags = ["-n", 1, "--explode", "tags", "--dtype", "id=string", "--dtype", "at=datetime"]
    row = json.loads(run("read", server.url, *flags, "-f", "JSONL").stdout)
    assert row == {"id": "0", "at": "2025-03-01T10:00:00Z", "tags": "a"}


def test_for_each_row_of_a_file(serve, tmp_path):
    server = serve(lambda call: [{"path": call.path}])
    (tmp_path / "ids.csv").write_bytes("id\r\n007\r\na/b\r\n".encode("utf-8-sig"))
    result = run(
        "read", server.url + "/o/{{id}}", "--for-each", tmp_path / "ids.csv", "-f", "jsonl"
    )
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"path": "/o/007", "parent.id": "007"},
        {"path": "/o/a%2Fb", "parent.id": "a/b"},
    ]


def test_for_each_sends_cells_as_they_were_typed(serve, tmp_path):
    server = serve([])
    (tmp_path / "rows.csv").write_text("id,version\n7,1.10\n8,1.2\n")
    body = '{"id": "{{id}}", "version": "{{version}}"}'
    run("read", server.url, "-X", "POST", "--body", body, "--for-each", tmp_path / "rows.csv")
    sent = sorted((call.json["id"], call.json["version"]) for call in server.calls)
    assert sent == [(7, "1.10"), (8, "1.2")]


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "xlsx"])
def test_an_export_feeds_for_each(serve, tmp_path, format):
    file = tmp_path / f"parents.{format}"
    run("read", serve([{"shop": {"id": 2**53 + 1}, "tags": ["a"]}]).url, "-o", file)
    server = serve(numbered(1, 1))
    assert run("read", server.url + "/{{shop.id}}", "--for-each", file).exit_code == 0
    assert [call.path for call in server.calls] == ["/9007199254740993"]


def test_a_late_value_that_wont_convert_prints_no_rows(serve):
    server = serve([*numbered(1, 80_000), {"n": "many"}])
    result = run("read", server.url, "--dtype", "n=integer")
    assert (result.exit_code, result.stdout) == (Exit.UNPARSABLE, "")
    assert "many" in result.stderr


@pytest.mark.parametrize("format", ["parquet", "xlsx"])
def test_binary_formats_go_through_a_pipe(serve, format):
    command = [*PROGRAM, "read", serve(numbered(1, 3)).url, "-f", format]
    piped = io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
    frame = (
        pd.read_parquet(piped) if format == "parquet" else pd.read_excel(piped, engine="openpyxl")
    )
    assert frame["n"].tolist() == [1, 2, 3]


def test_for_each_url_of_a_list(serve, tmp_path):
    server = serve(lambda call: [{"path": call.path}])
    (tmp_path / "links.txt").write_text(f"{server.url}/a\n\n {server.url}/b \n")
    result = run("read", server.url, "--for-each", tmp_path / "links.txt", "-f", "jsonl")
    assert [json.loads(line)["path"] for line in result.stdout.splitlines()] == ["/a", "/b"]


@pytest.mark.parametrize(
    ("response", "code", "words"),
    [
        (Reply({"message": "down for repairs"}, status=500), Exit.REQUEST, "down for repairs"),
        (Reply({"message": "who is it"}, status=401), Exit.REQUEST, "who is it"),
        (Reply('{"data": [{"n": 4}, {'), Exit.UNPARSABLE, "page"),
        ({"data": numbered(4, 6), "next": "/items?page=2"}, Exit.INCOMPLETE, "page"),
    ],
)
def test_a_failed_read_has_its_own_code_and_prints_no_rows(serve, response, code, words):
    result = run("read", serve(second_page(response)).url, "--max-retries", 0)
    assert (result.exit_code, result.stdout) == (code, "")
    assert result.stderr.startswith("Error: ")
    assert words in result.stderr


def test_an_incomplete_read_names_the_flags_that_fix_it(serve):
    server = serve({"data": numbered(1, 3), "has_more": True, "next_cursor": "abc"})
    assert "--cursor-path" in run("read", server.url).stderr


def test_verbose_logs_requests_to_stderr_without_secrets(serve):
    result = run("read", serve(numbered(1, 1)).url + "/items?api_key=hush-hush", "-v")
    assert result.stdout == "n\n1\n"
    assert "/items" in result.stderr
    assert "hush-hush" not in result.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_leaves_early_gets_no_noise(serve, unbuffered):
    server = serve([{"text": "x" * 100}] * 20_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with subprocess.Popen([*PROGRAM, "read", server.url], **pipes, env=environment) as process:
        assert process.stdout.readline() == b"text\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", Exit.BROKEN_PIPE)


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGINT, Exit.INTERRUPTED), (signal.SIGTERM, Exit.TERMINATED)]
)
def test_an_interrupt_ends_a_stalled_read_and_leaves_no_file(serve, tmp_path, sent, code):
    stalled, over = threading.Event(), threading.Event()
    server = serve(second_page(lambda handler: (stalled.set(), over.wait(120))))
    with Terminal("read", server.url, "-o", tmp_path / "rows.csv") as terminal:
        assert stalled.wait(60)
        terminal.process.send_signal(sent)
        assert terminal.finish() == code
    over.set()
    assert terminal.text.endswith("Interrupted.\n")
    assert list(tmp_path.iterdir()) == []


def test_a_long_wait_is_announced_and_can_be_interrupted(serve):
    server = serve(Reply({}, status=429, headers={"Retry-After": 600}))
    with Terminal("read", server.url) as terminal:
        terminal.wait_for("Warning: ")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish() == Exit.INTERRUPTED
    assert "429" in terminal.text


def test_a_terminal_gets_a_table_that_fits(serve):
    wide = {f"extra_{n}": "filler" for n in range(6)}
    rows = [{"id": 2**63 + n, "city": "東京", "tags": ["a"], "gap": None} | wide for n in range(30)]
    with Terminal("read", serve(rows).url, columns=60) as terminal:
        assert terminal.finish() == 0
    assert "                 id  city  tags   gap  extra_0  extra_1\n" in terminal.text
    assert '\n9223372036854775827  東京  ["a"]       filler   filler\n' in terminal.text
    assert "30 rows, 10 columns; the first 20 shown" in terminal.text
    assert "No room for extra_2, extra_3, extra_4 and extra_5" in terminal.text


@pytest.mark.parametrize("flags", [[], ["-f", "csv"], ["-o", "/dev/stdout", "-f", "jsonl"]])
def test_control_characters_never_reach_a_terminal(serve, flags):
    server = serve([{"a\x07": HOSTILE, "b": [HOSTILE + "\x7f"], "c": "[red]x[/red]:smile:"}])
    with Terminal("read", server.url, *flags, columns=200) as terminal:
        assert terminal.finish() == 0
    assert [raw for raw in RAW if raw in terminal.raw] == []
    assert "[red]x[/red]:smile:" in terminal.text


def test_control_characters_in_an_error_are_escaped(serve):
    result = run("read", serve(Reply(HOSTILE, "text/plain", 400)).url)
    assert [raw for raw in RAW if raw in result.stderr_bytes] == []
    assert "[red]x[/red]" in result.stderr


def test_a_binary_format_is_refused_on_a_terminal(serve):
    server = serve(numbered(1, 3))
    with Terminal("read", server.url, "-f", "parquet") as terminal:
        assert terminal.finish() == Exit.USAGE
    assert server.calls == []


def test_progress_goes_to_the_terminal_while_rows_go_to_a_file(serve, tmp_path):
    server = serve({"total": 3, "data": numbered(1, 3)})
    with (tmp_path / "out").open("wb") as out, Terminal("read", server.url, stdout=out) as terminal:
        assert terminal.finish() == 0
    assert "3 of 3 rows" in terminal.text
    assert (tmp_path / "out").read_text() == "n\n1\n2\n3\n"
