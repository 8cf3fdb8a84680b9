"""What only a server has: passwords, grants, and views that are bound to types."""

import traceback

import pytest

from rest_connector import ConfigError, RequestError, RestConnectorError
from tests.postgres.conftest import PASSWORD
from tests.sync.targets import ids


@pytest.mark.parametrize("password", ["wr0ng-s3cr3t", "s3cr3t/wr0ng", "wr0ng@s3cr3t", "s3cr3t%zz"])
def test_a_password_appears_in_no_message(api, target, password):
    with pytest.raises(RestConnectorError) as caught:
        api.server.connection().sync(target.url.replace(PASSWORD, password), table="items")
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))
    assert "password" in str(caught.value)


def test_views_keep_their_grants_options_and_comments_when_a_column_widens(api, target):
    api.sync(ids(1, 1, v=1))
    target.execute(
        "CREATE VIEW shown WITH (security_barrier) AS SELECT * FROM items WHERE id % 2 = 1",
        "COMMENT ON VIEW shown IS 'it''s odd'",
        "COMMENT ON COLUMN shown.v IS 'value'",
        "GRANT SELECT ON items, shown TO pg_monitor",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC",
    )
    sql = (
        "SELECT relname::text, relacl::text, reloptions, obj_description(oid), "
        "col_description(oid, 2) FROM pg_class WHERE relname IN ('items', 'shown') ORDER BY 1"
    )
    before = target.select(sql)
    api.sync(ids(1, 2, v=1.5))
    assert target.table("shown") == {"id": [1], "v": [1.5]}
    assert target.select(sql) == before


@pytest.mark.parametrize(
    "view",
    ["MATERIALIZED VIEW sums AS SELECT v FROM items", "VIEW sums AS SELECT sum(v) FROM items"],
)
def test_a_view_that_cant_be_made_again_is_named(api, target, view):
    api.sync(ids(1, 1, v=1))
    target.execute(f"CREATE {view}")
    with pytest.raises(ConfigError, match="view sums"):
        api.sync(ids(1, 1, v="x"))
    assert target.table() == {"id": [1], "v": [1]}
    assert list(target.table("sums").values()) == [[1]]


def test_pages_outlive_a_load_that_the_server_cut_short(api, target):
    api.sync(ids(1, 1))
    impatient = f"{target.url}?options=-c%20lock_timeout%3D50"
    api.rows = ids(1, 6)
    with target.connect() as other, other.transaction():
        other.execute("LOCK items")
        with pytest.raises(RestConnectorError, match="lock timeout") as caught:
            api.server.connection().sync(impatient, table="items")
    assert not isinstance(caught.value, ConfigError | RequestError)
    assert (api.sync().read, api.pages()) == (6, [])


def test_a_table_name_that_would_be_cut_is_refused(api):
    with pytest.raises(ConfigError, match="63 bytes"):
        api.sync(table="t" * 64)


def test_a_refused_row_is_not_quoted(api, target):
    secret = "".join(f"w{n}q" for n in range(60))
    target.execute("CREATE TABLE items (word TEXT CHECK (word = 'fine'))")
    with pytest.raises(ConfigError, match="check constraint") as caught:
        api.sync([{"word": f"see\n{secret}"}], {"auth": "bearer", "secret": secret})
    assert secret[:9] not in str(caught.value)
