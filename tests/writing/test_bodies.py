"""What goes on the wire in each format."""

import email.policy
import io
import json
from urllib.parse import parse_qsl

import pandas as pd
import pytest

from rest_connector import ConfigError
from tests.loopback import XML, Reply, numbered

SOAP = '<e:Envelope xmlns:e="urn:e" xmlns:m="urn:m"><e:Body>{{rows}}</e:Body></e:Envelope>'


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ['{"n":1}', '{"n":2}', '{"n":3}']),
        ({"row_key": "row"}, ['{"row":{"n":1}}', '{"row":{"n":2}}', '{"row":{"n":3}}']),
        ({"body": {"unused": 1}}, ['{"n":1}', '{"n":2}', '{"n":3}']),
        ({"request_format": "jsonl"}, ['{"n":1}\n', '{"n":2}\n', '{"n":3}\n']),
        ({"request_format": "csv"}, ["n\r\n1\r\n", "n\r\n2\r\n", "n\r\n3\r\n"]),
        ({"request_format": "form"}, ["n=1", "n=2", "n=3"]),
        (
            {"body": '{"id": {{n}}, "item": {{rows}}}'},
            [f'{{"id":{n},"item":{{"n":{n}}}}}' for n in (1, 2, 3)],
        ),
        (
            {"request_format": "form", "body": "op=add\n{{rows}}"},
            [f"op=add&n={n}" for n in (1, 2, 3)],
        ),
        (
            {"request_format": "form", "body": {"data": "{{rows}}"}},
            [f"data=%7B%22n%22%3A{n}%7D" for n in (1, 2, 3)],
        ),
    ],
)
def test_a_request_for_each_row(bodies, fields, expected):
    assert bodies(numbered(1, 3), **fields) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, '[{"n":1},{"n":2}]'),
        ({"batch_key": "r", "row_key": "f"}, '{"r":[{"f":{"n":1}},{"f":{"n":2}}]}'),
        ({"body": {"all": True, "r": "{{rows}}"}}, '{"all":true,"r":[{"n":1},{"n":2}]}'),
        ({"request_format": "jsonl"}, '{"n":1}\n{"n":2}\n'),
        ({"request_format": "csv"}, "n\r\n1\r\n2\r\n"),
        (
            {"request_format": "xml", "xml_root": "m:add", "xml_record": "p", "body": SOAP},
            SOAP.replace("{{rows}}", "<m:add><p><n>1</n></p><p><n>2</n></p></m:add>"),
        ),
    ],
)
def test_batches(bodies, fields, expected):
    first, last = bodies(numbered(1, 3), send_mode="batch", batch_size=2, **fields)
    assert first == expected
    assert "3" in last and "2" not in last


def test_a_row_is_never_taken_for_a_template(bodies):
    sent = bodies([{"a": "{{secret}}"}], body={"key": "{{secret}}", "r": "{{rows}}"}, secret="pw-1")
    assert sent == ['{"key":"pw-1","r":{"a":"{{secret}}"}}']


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("a.b.c", ["a", "b", "c"]),
        ("@odata.type", ["@odata.type"]),
        ("Owner@odata.bind", ["Owner@odata.bind"]),
        ("lead.Owner@odata.bind", ["lead", "Owner@odata.bind"]),
        ("No.", ["No."]),
        ("order.No. of parts", ["order", "No. of parts"]),
        (".hidden", [".hidden"]),
        ("PM2.5", ["PM2.5"]),
        ("rates.2031", ["rates", "2031"]),
        ("k8s.io/name", ["k8s.io/name"]),
        ("meta.labels.app.k8s.io/name", ["meta", "labels", "app.k8s.io/name"]),
        ("https://example.org/a.b", ["https://example.org/a.b"]),
        ('x."a.b"', ["x", "a.b"]),
    ],
)
@pytest.mark.parametrize("given", [list, pd.DataFrame])
def test_which_dots_nest(bodies, name, path, given):
    expected = 1
    for key in reversed(path):
        expected = {key: expected}
    assert json.loads(*bodies(given([{name: 1}]))) == expected
    assert json.loads(*bodies(given([{name: 1}]), nest_columns=False)) == {name: 1}


def test_a_key_that_is_a_value_in_some_rows_and_an_object_in_others(bodies):
    frame = pd.DataFrame({"a": ["x", None, "y", None], "a.b": [None, "p", "q", None]})
    assert bodies(frame) == ['{"a":"x"}', '{"a":{"b":"p"}}', '{"a":"y","a.b":"q"}', '{"a":null}']


def test_patch_leaves_out_the_nulls_of_a_table_only(bodies):
    rows = [{"id": 1, "note": None, "home.zip": None, "work.zip": "007", "work.city": None}]
    brief = ['{"id":1,"work":{"zip":"007"}}']
    whole = ['{"id":1,"note":null,"home":{"zip":null},"work":{"zip":"007","city":null}}']
    assert bodies(pd.DataFrame(rows), method="PATCH") == bodies(rows, omit_nulls=True) == brief
    assert bodies(rows, method="PATCH") == bodies(pd.DataFrame(rows), method="PUT") == whole
    assert bodies(pd.DataFrame(rows), method="PATCH", omit_nulls=False) == whole


def test_xml_attributes_text_and_lists(bodies):
    row = {
        "price": 9.5,
        "price.@currency": 'E"\n',
        "@id": 7,
        "gone": None,
        "tag": ["a", {"@k": True, "#text": "b\r"}],
        "m:title": "<&>",
        "@xmlns:m": "urn:m",
    }
    assert bodies([row], request_format="xml") == [
        '<record id="7" xmlns:m="urn:m"><price currency="E&quot;&#10;">9.5</price>'
        '<tag>a</tag><tag k="true">b&#13;</tag><m:title>&lt;&amp;&gt;</m:title></record>'
    ]


def test_xml_that_was_read_is_written_in_its_shape(serve, bodies):
    document = (
        '<records><record id="1"><price currency="EUR">9.5</price><t k="x">a</t><t>b</t></record>'
        '<record id="2"><price>2.25</price><t>c</t><home><zip>007</zip></home></record></records>'
    )
    source = serve(Reply(document, XML)).connection()
    for table in (source.read(), source.read_arrow()):
        assert bodies(table, request_format="xml", send_mode="batch") == [document]


@pytest.mark.parametrize("how", ["read", "read_arrow", "read_chunks"])
def test_keys_that_were_read_are_not_guessed_at(serve, bodies, how):
    row = {"ship.city": "Ulm", "v1": {"2": 0}, "@context": {"a": 1}, "top": {"km/h": 9, "x.y": 1}}
    table = getattr(serve([row]).connection(), how)()
    refused = serve(Reply(status=400)).connection(method="POST").write(table, on_error="continue")
    assert json.loads(*bodies(refused.failed_rows)) == row


@pytest.mark.parametrize("how", ["read", "read_arrow", "read_chunks"])
def test_prefixes_that_were_read_are_declared(serve, bodies, how):
    item = "<title>a</title><m:title>b</m:title>"
    feed = f'<feed xmlns:m="urn:m" xmlns:z="urn:z"><item>{item}</item><item>{item}</item></feed>'
    table = getattr(serve(Reply(feed, XML)).connection(), how)()
    assert bodies(table, request_format="xml") == [f'<record xmlns:m="urn:m">{item}</record>'] * 2


def test_placeholders_around_json_lines_are_escaped(bodies):
    envelope = '{"index": {"_id": "{{id}}", "v": {{v}}}}\n{{rows}}'
    (sent,) = bodies([{"id": 'a"\n', "v": 2}], request_format="jsonl", body=envelope)
    assert sent == '{"index":{"_id":"a\\"\\n","v":2}}\n{"id":"a\\"\\n","v":2}\n'


def test_an_open_file_is_whole_each_time_it_is_sent(sink):
    rows = [{"scan": io.BytesIO(b"ink")}] * 2
    connection = sink.connection(method="POST", request_format="multipart")
    connection.write(rows, dry_run=True)
    connection.write(rows)
    assert [b"\r\nink\r\n" in call.body for call in sink.calls] == [True, True]


def test_csv_quotes_and_keeps_one_header(bodies):
    rows = [{"a": 'x "y"'}, {"a": " z", "b": [1, "p"]}]
    sent = bodies(rows, request_format="csv", csv_delimiter="semicolon")
    assert sent == ['a;b\r\n"x ""y""";\r\n', 'a;b\r\n" z";"[1,""p""]"\r\n']


@pytest.mark.parametrize("others", [{}, {"b": 1}])
def test_csv_is_the_same_from_an_iterator_as_from_a_list(bodies, others):
    texts = ["plain", "", "é", "a b", " a", "a\xa0", "\ufeffa", "a\n", "a|b", '"']
    rows = [{"a": text} | others for text in texts]
    assert bodies(iter(rows), request_format="csv") == bodies(rows, request_format="csv")


def test_form_lists_repeat_their_name(bodies):
    (sent,) = bodies([{"t": ["a&b", 2], "x.y": False, "gone": pd.NA}], request_format="form")
    expected = [("t", "a&b"), ("t", "2"), ("x.y", "false"), ("gone", "")]
    assert parse_qsl(sent, keep_blank_values=True) == expected


@pytest.mark.parametrize("headers", [None, {"Content-Type": "multipart/form-data"}])
def test_multipart_files(sink, tmp_path, headers):
    (path := tmp_path / "scan.png").write_bytes(b"\x89\x00\r\n--")
    row = {
        "title": str(path),
        "scan": path,
        "copy": {"file": path, "filename": "ü.bin", "content_type": "x/y"},
        "more": [io.BytesIO(b"open"), b"raw"],
    }
    sink.connection(method="POST", request_format="multipart", headers=headers).write([row])
    (call,) = sink.calls
    head = f"Content-Type: {call.headers['Content-Type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + call.body, policy=email.policy.HTTP)
    assert [
        (part.get_filename(), part["Content-Type"], part.get_payload(decode=True))
        for part in message.iter_parts()
    ] == [
        (None, None, str(path).encode()),
        ("scan.png", "image/png", b"\x89\x00\r\n--"),
        ("ü.bin", "x/y", b"\x89\x00\r\n--"),
        ("file", "application/octet-stream", b"open"),
        ("file", "application/octet-stream", b"raw"),
    ]


def test_text_in_a_list_of_objects_never_names_a_local_file(sink):
    with pytest.raises(ConfigError, match="needs a Path"):
        sink.connection(method="POST", request_format="multipart").write(
            [{"attachments": [{"file": __file__}]}]
        )


def test_placeholders_in_the_path_parameters_and_headers(sink):
    connection = sink.connection(
        method="PUT",
        resource_path="/o/{{id}}/{{who.name}}",
        query_params={"v": "{{who.name}}"},
        headers={"If-Match": '"{{id}}"'},
    )
    connection.write(pd.DataFrame({"id": [7.0], "who": [{"name": "a/b ?"}]}))
    (call,) = sink.calls
    assert call.target == "/o/7/a%2Fb%20%3F?v=a%2Fb%20%3F"
    assert call.headers["If-Match"] == '"7"'


def test_delete_has_a_body_only_if_the_url_leaves_something_out(bodies, sink):
    fields = {"method": "DELETE", "resource_path": "/users/{{id}}/roles"}
    assert bodies([{"id": 1, "role": "admin"}], **fields) == ['{"id":1,"role":"admin"}']
    assert bodies([{"id": 1}], **fields) == [""]
    assert "Content-Type" not in sink.calls[0].headers


def test_a_dry_run_shows_the_requests_without_secrets(sink):
    connection = sink.connection(
        method="POST", auth="bearer", secret="tiger-4711", body={"k": "{{secret}}", "r": "{{rows}}"}
    )
    result = connection.write(numbered(1, 2), dry_run=True)
    assert (sink.calls, result.not_sent) == ([], 2)
    assert [request.text for request in result.requests] == [
        '{"k":"***","r":{"n":1}}',
        '{"k":"***","r":{"n":2}}',
    ]
    assert str(result.requests[0]).startswith(f"POST {sink.url}/items\n")
    assert "tiger" not in repr(result.requests)
