"""Which values of a response count as signs of more pages, whatever an API calls them."""

import pytest

from rest_connector import Connection, IncompleteReadError
from rest_connector.saved.keyring_store import servers_of
from tests.loopback import XML, Reply, columns, numbered

ROWS = numbered(1, 3)


def numbers(server, **fields):
    return columns(server.connection(**fields).read())["n"]


def two_pages(serve, envelope, headers=None):
    first = Reply({"data": ROWS} | envelope, headers=headers or {})
    return serve(lambda call: first if call.number == 1 else {"data": numbered(4, 4)})


@pytest.mark.parametrize(
    "envelope",
    [
        {"@Acme.Sales.moreresults": True},
        {"page_context": {"has_more_page": True}},
        {"has_more_parcels": True},
        {"list_complete": False},
        {"noMoreData": False},
        {"records_remaining": 12},
        {"result_info": {"cursors": {"after": "k7"}}},
        {"position": {"cursor": "k7"}},
        {"lastKey": "k7"},
        {"pageKey": "k7"},
        {"nextParcelName": "box"},
        {"next": {"from": "k7"}},
        {"next_key": "/k7+a"},
        {"total_number": 8},
        {"found": 8},
        {"stats": {"totalRecordCount": 8}},
        {"where": {"page": 1, "total": 8}},
        {"pagesTotal": 2},
        {"meta": {"total": 8, "years": [{"id": 2031, "count": 5}]}},
        {"total": 8, "max_price": 40},
        {"currency": "EUR", "cursor": "k7"},
        {"pages": {"total": 2}},
    ],
    ids=str,
)
def test_a_sign_is_known_by_its_words(serve, envelope):
    with pytest.raises(IncompleteReadError):
        numbers(serve({"data": ROWS} | envelope))


@pytest.mark.parametrize(
    "headers",
    [
        {"acme-next-page": "k7"},
        {"X-Acme-Total-Results": "8"},
        {"X-Acme-Has-More": "true"},
        {"x-acme-continuationtoken": "k7"},
        {"X-PageMax": "2"},
    ],
    ids=str,
)
def test_a_header_may_carry_a_vendors_name(serve, headers):
    with pytest.raises(IncompleteReadError):
        numbers(serve(Reply(ROWS, headers=headers)))


@pytest.mark.parametrize(
    "sign", ["<MoreParcels>true</MoreParcels>", "<Paging ParcelCount='8'/>", "<NextKey>k</NextKey>"]
)
def test_signs_in_xml(serve, sign):
    body = f"<r>{sign}<Parcel><n>1</n></Parcel><Parcel><n>2</n></Parcel></r>"
    with pytest.raises(IncompleteReadError):
        numbers(serve(Reply(body, XML)), records_path="./Parcel")


def test_a_count_named_after_the_rows_is_their_total(serve):
    with pytest.raises(IncompleteReadError):
        numbers(serve({"deliveries": ROWS, "delivery_count": 8}))


@pytest.mark.parametrize(
    "envelope",
    [
        {"more_info": "https://docs.example.com/parcels", "next_billing_date": "2031-02-03"},
        {"next_update": 1924992000, "next_step": "review", "nextDeltaToken": "k7"},
        {"next_sync_url": "/items?since=k7"},
        {"next_lesson_url": "https://school.example/2"},
        {"next": {"title": "The sequel", "year": 2031}},
        {"total": 1500, "currency": "EUR"},
        {"total": "20.00"},
        {"stats": {"store": {"entriesFound": 13}}},
        {"final": False, "continue_url": "https://shop.example/thanks"},
        {"cursor": "k7", "next_cursor": None},
        {"after": "2031-02-03", "offset": "+02:00"},
        {"users": [{"id": 1}], "total_users": 40, "users_next_url": "/users?p=2"},
        {"users": {"items": [{"id": 1}], "has_more": True, "next": "/users?p=2"}},
        {"owner": {"id": 1, "has_more": True, "next_page_token": "k7"}},
        {"Users@odata.nextLink": "/users?p=2"},
        {"took": 41, "status": 200, "request_id": 977, "generated": 1924992000},
        {"total": 3, "unread_count": 12},
    ],
    ids=str,
)
def test_a_complete_response_costs_one_request(serve, envelope):
    headers = {"X-Middleware-Next": "1", "X-Cache-Hits": "40", "X-RateLimit-Total": "90"}
    server = serve(Reply({"data": ROWS} | envelope, headers=headers))
    assert numbers(server, records_path="data") == [1, 2, 3]
    assert len(server.calls) == 1


def test_the_fields_of_a_record_are_no_signs(serve):
    order = {"id": 7, "number": 1042, "total": 90, "next_order_url": "/orders/8", "lines": ROWS}
    server = serve(order)
    assert numbers(server, records_path="lines") == [1, 2, 3]
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("envelope", "headers"),
    [
        ({"nextBatchOfParcels": "/items?p=2"}, {}),
        ({"browse": {"go_next": {"href": "/items?p=2"}}}, {}),
        ({"next_cursor": "/items?p=2"}, {}),
        ({}, {"Acme-Next-Results": "/items?p=2"}),
    ],
    ids=str,
)
def test_a_url_under_any_key_with_next_is_followed(serve, envelope, headers):
    server = two_pages(serve, envelope, headers)
    assert numbers(server) == [1, 2, 3, 4]
    assert server.calls[1].target == "/items?p=2"


@pytest.mark.parametrize(
    "fields", [{}, {"pagination": "next_link", "next_link_path": "links.next"}]
)
@pytest.mark.parametrize(
    ("base", "link", "sent"),
    [
        ("https://shop.example/app", "/v1/items?p=2", "/app/v1/items?p=2"),
        ("https://shop.example/app/", "v1/items?p=2", "/app/v1/items?p=2"),
        ("https://shop.example/app", "/app/v1/items?p=2", "/app/v1/items?p=2"),
        ("https://shop.example/images", "/v1/items?p=2", "/v1/items?p=2"),
    ],
)
def test_a_link_is_below_the_base_that_the_response_gives(serve, base, link, sent, fields):
    server = two_pages(serve, {"links": {"base": base, "next": link}})
    assert numbers(server, resource_path="/app/v1/items", **fields) == [1, 2, 3, 4]
    assert server.calls[1].target == sent


def test_unicode_and_punycode_are_one_host(serve):
    proxy = two_pages(serve, {"next": "http://xn--bcher-kva.example/items?p=2"})
    api = Connection(base_url="http://bücher.example", resource_path="/items", proxy=proxy.url)
    assert columns(api.read())["n"] == [1, 2, 3, 4]


def test_a_stored_secret_is_bound_to_the_host_as_it_was_written():
    fields = {"base_url": "https://bücher.example"}
    assert servers_of("secret", fields) == ["https://bücher.example:443"]
