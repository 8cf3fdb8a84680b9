"""A database that has publications, or several roles."""

import pytest

from rest_connector import ConfigError
from rest_connector.sync import status
from tests.postgres.conftest import PASSWORD
from tests.sync import test_stored_format
from tests.sync.targets import Target, ids

PUBLISH = "CREATE PUBLICATION everything FOR ALL TABLES"
INCREMENTAL = {"primary_key": "id", "incremental_field": "id", "incremental_param": "since"}


@pytest.mark.parametrize("arguments", [{}, {"primary_key": "id"}])
@pytest.mark.parametrize("published_first", [True, False])
def test_a_published_table_is_synced_again(api, target, arguments, published_first):
    if published_first:
        target.execute(PUBLISH)
    api.sync(ids(1, 3, v=1), **arguments)
    target.execute("DELETE FROM items WHERE id = 3" if published_first else PUBLISH)
    api.fail_page(2)
    with pytest.raises(Exception, match="503"):
        api.sync(ids(1, 4, v=2), **arguments)
    published = target.select("SELECT tablename::text FROM pg_publication_tables ORDER BY 1")
    assert published == {"tablename": ["_rest_connector_runs", "_rest_connector_state", "items"]}
    api.recover()
    assert api.sync(**arguments).resumed
    assert target.table() == {"id": [1, 2, 3, 4], "v": [2] * 4}


def test_format_1_goes_on_under_a_publication(api, target):
    target.execute(PUBLISH)
    test_stored_format.test_format_1_goes_on_where_it_stopped(api, target)


def test_two_roles_sync_their_own_tables_in_one_schema(api, target):
    urls = {}
    for role in ("ann", "bob"):
        target.execute(
            f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'",
            f"GRANT CREATE ON SCHEMA public TO {role}",
        )
        urls[role] = target.url.replace("//sync:", f"//{role}:")

    def sync(role, last):
        api.rows = ids(1, last)
        api.server.calls.clear()
        api.server.connection().sync(urls[role], table=role, **INCREMENTAL)
        assert Target("postgresql", urls[role]).column("id", role) == list(range(1, last + 1))
        return api.server.calls[0].params.get("since")

    assert [sync("ann", 2), sync("bob", 3), sync("ann", 4), sync("bob", 5)] == [
        None,
        None,
        "2",
        "3",
    ]
    assert target.column("table_name", "_rest_connector_state") == ["ann"]
    assert status(target.url, "bob")["mark"] == "5"
    with pytest.raises(ConfigError, match="permission denied"):
        status(urls["bob"], "ann")
    target.execute("GRANT ALL ON _rest_connector_state TO bob")
    assert sync("bob", 6) == "5"
