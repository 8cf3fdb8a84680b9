"""Tables and iterators whose values could change on the way."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rest_connector import ConfigError
from tests.loopback import Reply, columns


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (pd.DataFrame({"a": pd.Categorical(np.array([0.1], "float32"))}), "0.1"),
        (
            pa.table({"a": pa.RunEndEncodedArray.from_arrays([1], pa.array([0.1], "float32"))}),
            "0.1",
        ),
        (pa.table({"a": pa.array([10**9 + 1], pa.time64("ns"))}), '"00:00:01.000000001"'),
        (pa.table({"a": pa.array([10**9], pa.time64("ns"))}), '"00:00:01"'),
        (pa.Table.from_pandas(pd.DataFrame({"a": [1]}, index=["x"])), "1"),
        (pd.DataFrame({"a": [1]}).set_index("a", drop=False).astype("Int8"), "1"),
    ],
)
def test_nothing_is_added_or_lost(bodies, table, expected):
    assert bodies(table) == [f'{{"a":{expected}}}']


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": [1]}, index=pd.Index([2], name="a")),
        pd.DataFrame({"v": [1]}, index=pd.MultiIndex.from_tuples([(1, 2)], names=["a", "a"])),
        pa.table({"a": pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8()))}),
    ],
)
def test_two_values_under_one_name_are_refused(bodies, table):
    with pytest.raises(ConfigError, match="'a'"):
        bodies(table)


def test_polars_objects_are_refused(bodies):
    polars = pytest.importorskip("polars")
    with pytest.raises(ConfigError, match="'a' is of type Object") as raised:
        bodies(polars.DataFrame({"a": polars.Series([uuid.UUID(int=1)], dtype=polars.Object)}))
    assert raised.value.hint == "Cast it to text or a number."


@pytest.mark.parametrize("value", ["1::uhugeint", "'101'::bit", "timetz '01:02:03+02'"])
def test_what_duckdb_would_alter_is_refused(bodies, value):
    with pytest.importorskip("duckdb").connect() as db, pytest.raises(ConfigError, match="Cast it"):
        bodies(db.sql(f"select {value} as a"))


def test_a_generator_may_reuse_the_lists_in_its_row(bodies):
    def rows():
        row = {"o": {"t": [0]}}
        for row["o"]["t"][0] in (1, 2):
            yield row

    assert bodies(rows(), send_mode="batch") == ['[{"o":{"t":[1]}},{"o":{"t":[2]}}]']


@pytest.mark.skipif(pd.__version__ < "3", reason="needs copy-on-write")
def test_a_generator_may_reuse_its_frame(serve):
    def frames():
        frame = pd.DataFrame({"n": [0]})
        for n in (1, 2):
            frame.loc[0, "n"] = n
            yield frame

    connection = serve(Reply(status=400)).connection(method="POST", send_mode="batch")
    assert columns(connection.write(frames(), on_error="continue").failed_rows) == {"n": [1, 2]}
