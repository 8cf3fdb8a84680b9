"""Which list holds the records, keyed objects, wildcards, cut lists and jobs."""

from decimal import Decimal

import pytest

from rest_connector import IncompleteReadError, ParseError, RequestError
from tests.loopback import columns

XML = "application/xml"
BOATS = [{"n": n, "hull": "oak", "masts": 2} for n in (1, 2, 3)]
PORTS = [{"port": "Ystad"}, {"port": "Kiel"}]
MANY_PORTS = [{"port": f"p{n}"} for n in range(7)]
KEYED_BOATS = {str(boat["n"]): boat for boat in BOATS}
VOYAGE = {"voyage_id": 1, "master": "Ek", "flag": "SE", "cargo": "salt", "tons": 9}
XML_BOATS = "<boat><n>1</n></boat><boat><n>2</n></boat>"
XML_PORTS = "<port><code>a</code></port>" * 3


@pytest.mark.parametrize("path", ["/v2/boats", "/boats.json", "/boats/search", "/getBoatList"])
def test_a_list_named_like_the_path_beats_a_usual_name(read, path):
    assert read({"items": PORTS, "boats": BOATS}, resource_path=path)["n"] == [1, 2, 3]


def test_an_empty_list_named_like_the_path_is_no_rows(read):
    assert read({"boats": [], "ports": PORTS}, resource_path="/boats") == {}


@pytest.mark.parametrize(
    "body",
    [
        {"items": [{"rel": "self", "href": "/a"}], "boats": BOATS},
        {"meta": {"total": 3}, "ports": MANY_PORTS, "boats": BOATS},
        {"messages": [], "boats": BOATS},
        {"id": "q", "out": {"columns": ["n"], "rows": [[1], [2], [3]]}},
        {"total_boats": 3, "ports": MANY_PORTS, "boats": BOATS},
        {"total": 3, "nearby": BOATS[:2], "boats": BOATS},
        {"boats": [{"n": n} for n in (1, 2, 3)], "details": KEYED_BOATS},
        {"id": 1, "error": None, "result": BOATS},
        {"id": "q", "count": 3, "boats": BOATS},
        {"fields": [{"id": n, "n": n} for n in (1, 2, 3)]},
        {"total": 3, "options": [], "links": [{"id": n, "n": n} for n in (1, 2, 3)]},
        {"@id": "/fleet", "@graph": BOATS},
        {"@id": "/fleet", "@type": "hydra:Collection", "hydra:member": BOATS},
    ],
)
def test_the_records_are_found_without_a_guess(read, caplog, body):
    assert read(body)["n"] == [1, 2, 3]
    assert not caplog.records


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ({"ports": PORTS, "boats": BOATS}, 3),
        ({"yards": [{"n": 9, "hull": "steel", "docks": 1}], "boats": BOATS}, 3),
        ({"renamed": PORTS, "boats": KEYED_BOATS}, 3),
        ({**VOYAGE, "ports": PORTS, "boats": BOATS * 4}, 12),
    ],
)
def test_a_much_larger_list_is_taken_with_a_warning(read, caplog, body, rows):
    assert read(body)["n"] == [1, 2, 3] * (rows // 3)
    assert "Took boats" in caplog.text


@pytest.mark.parametrize(
    "body",
    [
        {"help": "/docs", "result": ["a", "b"]},
        {"found": {"count": "2", "term": "x", "hulls": ["a", "b"], "synonyms": []}},
    ],
)
def test_a_result_that_lists_scalars_is_the_records(read, body):
    assert read(body) == {"value": ["a", "b"]}


def test_the_columns_of_an_empty_result_are_no_records(read):
    assert read({"total": 0, "columns": [{"id": "n"}]}) == {}


def test_a_zero_total_makes_an_empty_list_of_alerts_the_records(read):
    assert read({"total": 0, "alerts": [], "ports": PORTS}) == {}


def test_random_letters_are_keys(read):
    keys = ["-NqWxTzaBcDkLmnoPqrs", "-NqWyHbaJcEkRtnoUvwx"]
    assert read({key: {"m": 1} for key in keys})["#key"] == keys


@pytest.mark.parametrize(
    "body",
    [
        {"ports": MANY_PORTS, "boats": BOATS},
        {"wrecks": [], "ports": PORTS, "boats": BOATS},
        {"trips": [{"legs": BOATS * 9}], "ports": MANY_PORTS},
        {"now": {"values": PORTS}, "boats": BOATS},
        {"afloat": BOATS * 4, "sunk": BOATS},
        {"renamed": MANY_PORTS, "boats": KEYED_BOATS},
        {**VOYAGE, "ports": PORTS, "boats": BOATS},
    ],
)
def test_a_doubtful_choice_is_refused(read, body):
    with pytest.raises(ParseError, match="could be at"):
        read(body)


@pytest.mark.parametrize(
    ("inside", "path"),
    [
        (XML_BOATS + XML_PORTS, "/boats"),
        ("<total>2</total>" + XML_BOATS + XML_PORTS, "/x"),
        (XML_BOATS + '<see rel="a" href="/a"/>' * 3, "/x"),
    ],
)
def test_xml_records_among_other_groups(read, inside, path):
    assert len(read(f"<fleet>{inside}</fleet>", XML, resource_path=path)["n"]) == 2


@pytest.mark.parametrize(
    "keys", [("17", "18"), ("2031-05-01", "2031-05-02"), ("a81f-77c0", "b3e2-9d14"), ("SEK", "DKK")]
)
def test_like_objects_under_ids_are_the_records(read, keys):
    body = {"tides": {keys[0]: {"m": 1}, keys[1]: {"m": 2}}}
    assert read(body) == {"#key": list(keys), "m": [1, 2]}


def test_words_are_keys_if_the_objects_have_them_as_ids(read):
    assert read({"Vega": {"id": "Vega"}, "Fram": {"id": "Fram"}})["#key"] == ["Vega", "Fram"]


def test_keyed_records_under_a_usual_name_beat_side_loaded_ones(read):
    body = {"results": {"7": {"m": 1}}, "extra": {"8": BOATS[0], "9": BOATS[1]}}
    assert read(body) == {"#key": ["7"], "m": [1]}


def test_an_index_of_the_keys_is_no_record(read):
    assert read({"order": ["8", "9"], "8": {"m": 1}, "9": {"m": 2}})["#key"] == ["8", "9"]


def test_lists_under_dates_are_joined(read):
    found = read({"2031-05-01": BOATS[:2], "2031-05-02": [], "2031-05-03": BOATS[2:]})
    assert found["#key"] == ["2031-05-01", "2031-05-01", "2031-05-03"]


@pytest.mark.parametrize(
    "body",
    [
        {"bow": {"m": 1}, "stern": {"m": 2}},
        {"deck1": {"m": 1}, "deck2": {"m": 2}},
        {"id": 1, "name": "Vega", "count": 2, "ports": PORTS},
        {"@id": "/crew", "@type": "Organization", "member": PORTS},
        {"name": "Vega", "refits": {"2001": {"m": 1}, "2011": {"m": 2}}},
    ],
)
def test_a_record_with_nested_objects_is_one_row(read, body):
    assert {len(values) for values in read(body).values()} == {1}


def test_a_message_after_keyed_records_is_no_record(serve):
    server = serve(lambda seen: {"note": "busy"} if "page=2" in seen.target else {"7": {"m": 1}})
    with pytest.raises(ParseError, match="under their keys"):
        server.connection(pagination="page", first_page=1, concurrency=1).read()


def test_keyed_scalars_are_exact(read):
    found = read('{"r": {"a": 0.12345678901234567890123, "b": null}}', records_path="r.*")
    assert found == {"#key": ["a", "b"], "value": [Decimal("0.12345678901234567890123"), None]}


def test_a_key_that_is_a_star_is_no_wildcard(read):
    assert read({"*": BOATS, "x": 1}, records_path="*")["n"] == [1, 2, 3]


def test_two_wildcards_give_two_keys(read):
    found = read({"a": {"by": {"x": 1, "y": 2}}, "b": {}}, records_path="*.by.*")
    assert found == {"#key": ["a", "a"], "#key2": ["x", "y"], "value": [1, 2]}


def test_offsets_count_the_groups(serve):
    groups = [{"id": n, "crew": [{"n": 3 * n + m} for m in range(3)]} for n in range(5)]

    def script(seen):
        start = int(seen.target.partition("offset=")[2].partition("&")[0] or 0)
        return {"total": 5, "data": groups[start : start + 2]}

    connection = serve(script).connection(records_path="data.*.crew", pagination="offset")
    assert columns(connection.read())["n"] == list(range(15))


def test_a_path_that_no_group_has_is_refused(read):
    with pytest.raises(ParseError, match="no records"):
        read({"data": BOATS}, records_path="data.*.crew")


def test_exploding_an_object(read):
    found = read([{"id": 1, "by": {"a": {"v": 1}, "b": {"v": 2}}}], explode="by.*")
    assert found == {"id": [1, 1], "by.#key": ["a", "b"], "by.v": [1, 2]}


def test_keys_that_are_data_are_refused(read):
    with pytest.raises(ParseError, match="different keys"):
        read([{"by": {f"k{n}": n for n in range(5001)}}])


@pytest.mark.parametrize(
    "signs",
    [
        {"has_more": True},
        {"done": False},
        {"pageInfo": {"hasNextPage": True}},
        {"paging": {"next": "https://example.com/more"}},
        {"total": 9},
    ],
)
def test_a_nested_list_that_is_cut_short_raises(read, signs):
    body = [{"id": 1, "calls": {"data": PORTS, **signs}}]
    with pytest.raises(IncompleteReadError, match="cut short"):
        read(body, explode="calls.data")
    with pytest.raises(IncompleteReadError, match="cut short"):
        read(body, records_path="*.calls.data")


@pytest.mark.parametrize(
    "signs",
    [{"totalCount": 2}, {"pageInfo": {"hasNextPage": False}}, {"total": 90, "currency": "SEK"}],
)
def test_a_whole_nested_list_is_exploded(read, signs):
    body = [{"id": 1, "total": 50, "calls": {"data": PORTS, **signs}}]
    assert read(body, explode="calls.data")["id"] == [1, 1]


@pytest.mark.parametrize(
    "job",
    [
        {"id": 4, "state": "InProgress"},
        {"data": {"job_id": 4, "status": "pending"}},
        {"id": 4, "status": "running", "results": []},
    ],
)
def test_a_job_is_not_the_data_of_a_post(read, job):
    with pytest.raises(RequestError, match="job_status_path"):
        read(job, method="POST")


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({"id": 4, "status": "running"}, {}),
        ({"id": 4, "status": "running"}, {"method": "POST", "records_path": "."}),
        ({"data": [{"id": 4, "status": "running"}]}, {"method": "POST"}),
        ({"id": 4, "status": "pending", "amount": 7}, {"method": "POST"}),
    ],
)
def test_a_record_with_such_a_status_is_data(read, body, fields):
    assert read(body, **fields)["id"] == [4]
