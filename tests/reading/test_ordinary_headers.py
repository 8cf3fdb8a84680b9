"""Headers that gateways, caches and frameworks add are no sign of more pages."""

import pytest

from tests.loopback import Reply

TEXT_HEADERS = [
    "Set-Cookie",
    "Set-Cookie2",
    "X-Cookie",
    "X-Token",
    "Token",
    "X-Api-Token",
    "X-Request-Token",
    "X-Subject-Token",
    "X-Amz-Security-Token",
    "X-Ms-Session-Token",
    "X-Consistency-Token",
    "X-Trace-Token",
    "X-Debug-Token",
    "X-Debug-Token-Link",
    "X-Next-Cache-Tags",
    "X-Nextjs-Cache",
    "X-Nextjs-Matched-Path",
    "Next-Router-State-Tree",
    "X-Next-I18n-Router-Locale",
    "X-Next-Intl-Locale",
    "X-Next-Revalidated-Tags",
    "X-Matched-Path",
    "ETag",
    "Last-Modified",
    "X-Request-Id",
    "CF-Ray",
    "X-Amz-Cf-Id",
    "X-Served-By",
    "X-Page-Speed",
    "X-Total-Time",
    "X-Timezone-Offset",
    "X-UTC-Offset",
    "X-Last-Updated",
    "X-More-Info",
    "X-D1-Bookmark",
    "X-Bookmark",
    "Content-Location",
    "Alt-Svc",
    "X-Next-Update",
]
NUMBER_HEADERS = [
    "Age",
    "X-Cache-Hits",
    "X-Runtime",
    "X-Total-Time",
    "X-Total-Time-Ms",
    "X-Total-Duration",
    "X-Total-Cost",
    "X-Request-Count",
    "X-Query-Count",
    "X-Credits-Total",
    "X-Requests-Remaining",
    "X-Api-Calls-Total",
    "X-Quota-Total",
    "X-Total-Bytes",
    "X-RateLimit-Total",
    "X-Envoy-Attempt-Count",
    "X-Db-Query-Count",
    "X-Ms-Request-Charge",
    "X-Next-Reset",
]


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, "k=Zm9vYmFy17") for name in TEXT_HEADERS] + [(name, 871) for name in NUMBER_HEADERS],
)
def test_a_complete_response_costs_one_request(serve, name, value):
    api = serve(Reply([{"id": 1}, {"id": 2}], headers={name: value}))
    assert len(api.connection().read()) == 2
    assert len(api.calls) == 1
