"""Rows with thousands of different names, be they in each row or spread over all."""

import json
import random

import pandas as pd
import pytest

from rest_connector import ConfigError
from tests.writing.test_outcomes import letters

SPARSE = [{"id": n, f"k{n}": 1} for n in range(5000)]
BATCHES = {"send_mode": "batch", "batch_size": 5000}


def test_each_mapping_is_sent_with_its_own_keys(bodies):
    assert json.loads(*bodies(SPARSE, **BATCHES)) == SPARSE


def test_a_template_finds_a_key_that_only_a_late_row_has(sink, bodies):
    sent = json.loads(*bodies(SPARSE, body={"last": "{{k4999}}"}, **BATCHES))
    assert sent == [{}] * 4999 + [{"last": 1}]
    with pytest.raises(ConfigError, match="no column 'k5000'"):
        bodies(SPARSE, body={"last": "{{k5000}}"}, **BATCHES)
    assert not sink.calls


@pytest.mark.parametrize("seed", range(12))
def test_a_wide_table_encodes_as_mappings_do(sink, seed):
    chance = random.Random(seed)
    width = chance.choice([250, 251, 500, 777])
    names = [chance.choice([f"c{n}", f"c{n}", f"c{n}.x"]) for n in range(width)] + ["a.x", "a.y"]
    chance.shuffle(names)
    values = [0, -1.5, "", '}é"{', False, [None], {"k": None}, {"k": 1}]
    rows = [
        {name: chance.choice(values) if chance.random() < filled else None for name in names}
        for filled in (1, 0.5, 0.004, 0)
    ]
    fields = {"omit_nulls": seed % 2 == 0, "nest_columns": seed % 3 > 0}
    connection = sink.connection(method="POST", row_key="row" if seed > 7 else None, **fields)
    table = pd.DataFrame(rows, dtype=object)
    quick, slow = (connection.write(given, dry_run=True).requests for given in (table, rows))
    assert quick == slow


def test_a_failure_is_found_in_a_wide_echo(serve):
    server = serve(lambda call: call.json | {"error": "Too many" if call.number == 2 else None})
    rows = [{f"c{column}": n for column in range(5000)} for n in range(3)]
    assert letters(server.connection(method="POST").write(rows, on_error="continue")) == "ARA"
