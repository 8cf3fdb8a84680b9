"""A long read over a bad network."""

import collections
import random
import threading

import pytest

from tests.http.support import cut_body, issuing, numbers, oauth, refusal, reset, stall

PAGES = 1000
EXPIRE = object()
FAULTS = [reset, stall, cut_body, refusal(429), refusal(500), refusal(502), refusal(503), EXPIRE]
WEIGHTS = [20, 1, 20, 20, 8, 8, 8, 15]


@pytest.mark.parametrize("concurrency", [1, 16])
def test_each_row_comes_once_while_a_fifth_of_the_requests_fail(serve, concurrency):
    lock, attempts, seen = threading.Lock(), collections.Counter(), []
    oldest_valid, served = 1, set()

    def script(call):
        nonlocal oldest_valid
        page, token = call.integer("page", 1), int(call.headers["Authorization"].split("-")[1])
        with lock:
            attempts[page] += 1
            # Seeded by page and attempt, so that the order of the threads changes no draw.
            dice = random.Random(f"{page}/{attempts[page]}")
            fault = dice.choices(FAULTS, WEIGHTS)[0] if dice.random() < 0.2 else None
            seen.append(fault)
            # A token that is dead on arrival is wrong credentials, not an expiry.
            if fault is EXPIRE and token in served:
                oldest_valid = max(oldest_valid, token + 1)
            if token < oldest_valid:
                return refusal(401)
            served.add(token)
        if fault not in (None, EXPIRE):
            return fault
        return [{"n": 3 * page + n} for n in range(3)] if 1 <= page <= PAGES else []

    tokens = serve(issuing())
    fields = {"max_retries": 12, "retry_delay": 0.001, "retry_backoff": "fixed", "timeout": 0.5}
    connection = serve(script).connection(
        **oauth(tokens), **fields, pagination="page", concurrency=concurrency
    )
    assert numbers(connection) == list(range(3, 3 * PAGES + 3))
    assert 0.17 < 1 - seen.count(None) / len(seen) < 0.23
    assert all(fault in seen for fault in FAULTS)
    assert len(tokens.calls) > 5
