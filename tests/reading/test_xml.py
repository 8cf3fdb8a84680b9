import subprocess
import sys

import pytest

from rest_connector import ConfigError, ParseError, RequestError
from tests.loopback import XML, Reply
from tests.reading.compare import assert_exactly

SOAP = '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{}</s:Body></s:Envelope>'
XSI = 'xmlns:i="http://www.w3.org/2001/XMLSchema-instance"'


@pytest.fixture(params=["whole", "streamed"])
def read_xml(request, read):
    if request.param == "streamed":
        request.getfixturevalue("tiny_blocks")
    return lambda body, **given: read(body, XML, **given)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (
            '<o id="1"><p c="EUR">2.5</p></o><o id="2"><p>3</p></o>',
            {"@id": [1, 2], "p.@c": ["EUR", None], "p": [2.5, 3.0]},
        ),
        ('<o k="a">7</o><o k="b"/>', {"@k": ["a", "b"], "#text": [7, None]}),
        ("<o><a><b>1</b></a></o><o><a/></o>", {"a.b": [1, None]}),
        ("<o><t>x</t></o><o><t>y</t><t>z</t></o><o/>", {"t": [["x"], ["y", "z"], []]}),
        (
            '<o><l n="1">a</l></o><o><l n="2"><q>5</q></l><l n="3">b</l></o>',
            {
                "l": [
                    [{"@n": 1, "q": None, "#text": "a"}],
                    [{"@n": 2, "q": 5, "#text": None}, {"@n": 3, "q": None, "#text": "b"}],
                ]
            },
        ),
        ("<o><t>a <b>bold</b> word</t></o>", {"t": ["a bold word"]}),
        ("<o><t>1<!-- c -->2<?p?>3</t><u><![CDATA[<&>]]></u></o>", {"t": [123], "u": ["<&>"]}),
        (f'<o {XSI} i:type="x"><v i:nil="true"/></o><o><v>1</v></o>', {"v": [None, 1]}),
        (
            '<o xmlns:m="urn:m"><m:t>1</m:t><t>2</t><m:u>3</m:u></o>',
            {"m:t": [1], "t": [2], "u": [3]},
        ),
        ('<o xmlns:a="urn:m"><a:t>1</a:t></o><o xmlns:b="urn:m"><b:t>2</b:t></o>', {"t": [1, 2]}),
        (
            "<o><z>007</z><n> 5 </n><s> a </s><b>true</b></o>",
            {"z": ["007"], "n": [5], "s": [" a "], "b": [True]},
        ),
    ],
)
def test_columns(read_xml, records, expected):
    assert_exactly(read_xml(f"<r>{records}</r>", records_path="./o"), expected)


def test_attributes_above_the_record(read_xml):
    body = '<r on="x" id="9"><d t="a"><c id="1"/><c id="2"/></d><d t="b"><c/></d></r>'
    assert read_xml(body, records_path="./d/c") == {
        "@on": ["x"] * 3,
        "d.@t": ["a", "a", "b"],
        "@id": [1, 2, None],
    }
    assert read_xml(body, records_path="./d/c", xml_ancestors=False) == {"@id": [1, 2, None]}


@pytest.mark.parametrize(
    "path", ["./d/o", "d/o", ".//o", "//o", "/r/d/o", "d.o", "./x:d/x:o", "./d/o[n]"]
)
def test_paths_as_people_write_them(read_xml, path):
    assert read_xml(
        '<r xmlns="urn:x"><d><o><n>1</n></o><o><n>2</n></o></d></r>', records_path=path
    ) == {"n": [1, 2]}


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ("<r><meta><a>1</a></meta><o><n>1</n></o><o><n>2</n></o></r>", "./o"),
        ("<r><o><n>1</n><t>a</t><t>b</t></o></r>", "./o"),
        (
            "<ArticleSet><Article><n>1</n><h><k a='1'/><k a='2'/></h></Article></ArticleSet>",
            "./Article",
        ),
        ("<r><o><id>1</id><l><s>a</s></l><l><s>b</s></l></o></r>", "./o"),
        ("<r><d t='a'><c k='1'/><c k='2'/></d><d t='b'><c k='3'/></d></r>", "./d/c"),
        ("<r><o id='1'><l k='1'/><l k='2'/></o><o id='2'><l k='3'/></o></r>", "./o"),
        (
            "<rss><channel><title>t</title><item><title>a</title></item></channel></rss>",
            "./channel/item",
        ),
        ("<r><count>1</count><data><thing><n>1</n></thing></data></r>", "./data/thing"),
        (SOAP.format("<Out><Rows><Row><n>1</n></Row></Rows></Out>"), "./Body/Out/Rows/Row"),
        ("<L><Name>b</Name><IsTruncated>false</IsTruncated><V><K>a</K></V></L>", "./V"),
        (
            "<Envelope><s>x</s><Cube><Cube t='1'><Cube c='USD'/></Cube></Cube></Envelope>",
            "./Cube/Cube/Cube",
        ),
        (
            "<h><ListIdentifiers><header><i>a</i></header></ListIdentifiers></h>",
            "./ListIdentifiers/header",
        ),
        ("<entry xmlns='http://www.w3.org/2005/Atom'><c t='a'/><c t='b'/></entry>", "."),
        ("<user><name>x</name><site><id>3</id></site><tags/></user>", "."),
        ("<ids><id>1</id><id>2</id></ids>", "./id"),
        ("<user><name>a</name><tel>1</tel><tel>2</tel></user>", "."),
        ("<order><id>1</id><customer><id>2</id></customer></order>", "."),
        ("<r><a x='1'/><a x='2'/><b x='1'/><b x='2'/><b x='3'/></r>", "./b"),
    ],
)
def test_records_are_found(responding, body, path):
    assert responding(body, XML).read().attrs["rest_connector"]["records_path"] == path


@pytest.mark.parametrize(
    "body",
    [
        "<orders/>",
        "<Result><Owner><ID>a</ID></Owner><Buckets/></Result>",
        "<Results Container='c'><Blobs/><NextMarker/></Results>",
        "<r><total>0</total><orders/></r>",
        "<feed xmlns='http://www.w3.org/2005/Atom'>"
        "<title>t</title><link href='a'/><link href='b'/></feed>",
        "<OAI-PMH><request>x</request><error code='noRecordsMatch'>none</error></OAI-PMH>",
        SOAP.format("<Out><Rows/></Out>"),
    ],
)
def test_no_records(read, body):
    assert read(body, XML) == {}


@pytest.mark.parametrize(
    ("body", "fields", "error", "cause"),
    [
        ("<r>\n<o></r>", {}, ParseError, "line 2"),
        ("<r><a x='1'/><a x='2'/><b x='1'/><b x='2'/></r>", {}, ParseError, "./a or ./b"),
        ("<r><o><n>1</n></o></r>", {"records_path": "./item"}, ParseError, "at ./o"),
        ("<r><o><n>1</n></o></r>", {"records_path": "./o["}, ConfigError, "isn't an XML path"),
        (
            SOAP.format("<s:Fault><faultstring>No</faultstring></s:Fault>"),
            {},
            RequestError,
            "fault: No",
        ),
        ("<r><id>1</id><a>1</a></r>", {"records_path": "./o"}, ParseError, "no records"),
        ("<Error><Code>Denied</Code></Error>", {}, RequestError, "Denied"),
        ("<r><error>quota</error><o n='1'/><o n='2'/></r>", {}, RequestError, "'error'"),
        (
            "<r><o>" + "<a>" * 220 + "</a>" * 220 + "</o></r>",
            {"records_path": "./o"},
            ParseError,
            "200 deep",
        ),
        ("<a>" * 9000 + "</a>" * 9000, {}, ParseError, "200 deep"),
        (
            '<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><p/><p/></html>',
            {},
            ParseError,
            "HTML",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_responses(read, body, fields, error, cause):
    with pytest.raises(error, match=cause):
        read(body, XML, **fields)


def test_a_large_response_that_is_cut_raises(read, tiny_blocks):
    with pytest.raises(ParseError, match="XML is broken"):
        read("<r>" + "<o><n>1</n></o>" * 50, XML)


def test_a_large_response_is_checked_beyond_its_start(read, tiny_blocks):
    orders = "<orders>" + "<o n='1'/>" * 30 + "</orders>"
    assert read(f"<r><note>{'x' * 500}</note>{orders}</r>", XML) == {"@n": [1] * 30}
    with pytest.raises(ParseError, match=r"users/u or \./orders/o"):
        read("<r><users>" + "<u n='1'/>" * 20 + f"</users>{orders}</r>", XML)


@pytest.mark.parametrize(
    "bundle",
    [
        "<d t='{0}'><o n='{0}'/><o n='{0}'/></d>",
        "<o n='{0}'/><x/><o n='{0}'/>",
        "<o n='{0}'><o n='{0}'/></o>",
    ],
)
def test_a_large_response_keeps_every_record_however_they_are_bundled(read, tiny_blocks, bundle):
    body = f"<r>{''.join(map(bundle.format, range(400)))}</r>"
    assert read(body, XML, records_path=".//o")["@n"] == [n // 2 for n in range(800)]


def test_own_entities_expand_and_outside_ones_never_load(read, serve, tmp_path):
    other = serve("x")
    own = f'<!DOCTYPE r SYSTEM "{other.url}/r.dtd" [<!ENTITY e "b">]><r><o><t>a&e;c</t></o></r>'
    assert read(own, XML) == {"t": ["abc"]}
    (tmp_path / "private").write_text("private")
    url = (tmp_path / "private").as_uri()
    outside = f'<!DOCTYPE r [<!ENTITY e SYSTEM "{url}">]><r><o><t>&e;</t></o></r>'
    with pytest.raises(ParseError, match="Entity"):
        read(outside, XML)
    assert other.calls == []
    (tmp_path / "r.dtd").write_text('<!ENTITY e "private">')
    with pytest.raises(ParseError, match="Entity"):
        read(f'<!DOCTYPE r SYSTEM "{(tmp_path / "r.dtd").as_uri()}"><r><o>&e;</o></r>', XML)


def test_entities_that_multiply_are_refused(read):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    with pytest.raises(ParseError):
        read(f'<!DOCTYPE r [<!ENTITY e0 "xxxx">{entities}]><r><o><t>&e10;</t></o></r>', XML)


def test_explode_takes_single_and_repeated_children_alike(read_xml):
    body = "<r><o id='1'><l><s>a</s></l><l><s>b</s></l></o>"
    body += "<o id='2'><l><s>c</s></l></o><o id='3'/></r>"
    found = read_xml(body, records_path="./o", explode="l")
    assert found == {"@id": [1, 1, 2, 3], "l.s": ["a", "b", "c", None]}


def test_a_thread_reads_after_the_main_thread_has_ended(serve):
    server = serve(Reply("<r><o id='1'/><o id='2'/></r>", XML))
    code = f"""
import threading, rest_connector, rest_connector.read
def work():
    threading.main_thread().join()
    print(len(rest_connector.Connection(base_url={server.url!r}).read()))
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr
