"""Three of dlt's destinations, each read back without dlt."""

import base64
import json
import os
import shutil
import zlib

import duckdb
import pytest
from deltalake import DeltaTable
from dlt.load import Load

from tests.postgres.conftest import postgres  # noqa: F401
from tests.postgres.conftest import target as database  # noqa: F401
from tests.sync.fixtures import api  # noqa: F401
from tests.sync.targets import Target

# These tests of the sync suite expect what docs/sync.md lists as different with dlt.
NOT_FOR_DLT = {
    # The names of columns and tables.
    "test_an_awkward_table_name",
    "test_names_that_differ_in_the_case_of_an_accented_letter_are_two",
    "test_replace_is_the_default_without_a_key",
    "test_for_each_explode_and_dtypes",
    "test_scalars_nested_lists_and_composite_keys",
    "test_rows_are_missing_only_for_the_parents_that_were_read",
    "test_a_link_starts_the_next_run_and_is_stored_without_credentials",
    # Columns with only nulls.
    "test_an_empty_first_read_makes_the_columns_that_are_known",
    "test_a_tombstone_adds_no_column_through_the_pages_after_it",
    # Types that widen.
    "test_child_tables_change_with_their_items_and_their_key",
    "test_a_type_change_fails_or_warns",
    "test_a_flag_stays_while_its_row_is_away",
    "test_numbers_widen_across_runs_without_loss",
    "test_a_column_of_whole_numbers_and_fractions_stays_a_number",
    "test_mixed_kinds_across_runs_become_text_in_their_json_format",
    "test_times_widen_across_runs",
    "test_a_time_column_without_values_takes_a_zone_later",
    "test_keys_still_match_as_their_type_widens",
    "test_any_numbers_survive_any_order_of_runs",
    "test_a_key_keeps_its_spelling",
    "test_a_view_of_a_column_that_widens_goes_on_working",
    "test_replace_and_widening_keep_views_and_indexes",
    # Text with NUL raises.
    "test_nul_in_text",
    # A table that the sync didn't make is refused.
    "test_a_table_that_the_user_made",
    "test_the_users_column_alters_no_value",
    "test_a_database_error_is_masked_before_it_is_cut",
    # A table with a schema is refused.
    "test_a_schema_is_made_where_the_database_has_schemas",
    "test_tables_that_start_together_are_all_listed",
    # Resuming.
    "test_a_resumed_run_sends_no_probe",
    "test_a_resumed_read_checks_its_last_page",
    "test_edited_rows_with_the_same_ids_resume",
    "test_stored_pages_last_a_week",
    "test_a_sync_resumes_at_its_window",
    "test_a_resumed_sync_creates_no_job_again",
    "test_a_resumed_read_finds_missing_rows_unless_it_is_old",
    "test_a_row_changed_during_the_run_arrives",
    "test_a_resumed_run_keeps_the_time_of_its_first_attempt",
    "test_the_token_survives_a_read_that_had_ended",
    "test_each_parent_has_its_own_token",
    "test_each_parents_token_outlasts_a_failed_run",
    "test_a_checkpoint_is_only_for_the_same_parents",
}
# A run through dlt takes a second or more, so the others need DLT_SUITE=all.
ALWAYS = {
    "test_append_keeps_equal_rows",
    "test_merge_replaces_whole_rows_and_the_later_one_wins",
    "test_a_list_as_the_key",
    "test_an_empty_read_empties_the_table_only_when_told_to",
    "test_a_merged_rows_children_are_replaced",
    "test_partial_rows_tell_absent_from_null",
    "test_a_read_of_only_tombstones_moves_the_watermark",
    "test_only_a_full_read_finds_missing_rows",
    "test_a_deleted_parent_takes_the_children_of_its_rows",
    "test_parents_fill_with_exact_values",
    "test_each_row_of_for_each_has_its_own_mark",
    "test_an_incremental_append_doesnt_repeat_the_rows_at_the_watermark",
}


def pytest_collection_modifyitems(config, items):
    def runs(item):
        if item.module.__name__ != "tests.dlt.test_sync":
            return True
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if params.get("target") in (None, "sqlite") or item.originalname in NOT_FOR_DLT:
            return False
        # These cases edit _rest_connector_state, which a dataset doesn't have.
        if params.get("is_older"):
            return False
        return item.originalname in ALWAYS or os.environ.get("DLT_SUITE") == "all"

    config.hook.pytest_deselected(items=[item for item in items if not runs(item)])
    items[:] = filter(runs, items)


class DltTarget(Target):
    """`select` leaves out dlt's own columns."""

    is_dlt = True

    def __init__(self, engine, place):
        self.engine, self.place, self.url = engine, place, f"dlt://{engine}/shop"

    def connect(self):
        if self.engine == "postgres":
            connection = Target("postgresql", self.place).connect()
            connection.execute("SET search_path = shop")
        elif self.engine == "duckdb":
            connection = duckdb.connect(str(self.place))
            connection.execute("CREATE SCHEMA IF NOT EXISTS shop; USE shop")
        else:
            connection = duckdb.connect()
            for log in self.place.glob("shop/*/_delta_log"):
                rows = DeltaTable(log.parent).to_pyarrow_dataset().to_table()
                connection.from_arrow(rows).create(log.parent.name)
        return connection

    def drop(self, table):
        if self.engine == "filesystem":
            shutil.rmtree(self.place / "shop" / table)
        else:
            super().drop(table)

    def select(self, sql):
        reader = Target("postgresql" if self.engine == "postgres" else "duckdb", "")
        reader.connect = self.connect
        found = reader.select(sql)
        return {name: values for name, values in found.items() if not name.startswith("_dlt")}

    def table(self, name="items"):
        first = next(iter(self.select(f"SELECT * FROM {name}")), 1)
        return self.select(f"SELECT * FROM {name} ORDER BY {first}")

    def state(self):
        """None until a load has begun."""
        if not (names := [name for name in self.tables() if "rest_connector_state" in name]):
            return None
        [piece] = self.select(f"SELECT content FROM {names[0]}")["content"]
        return json.loads(zlib.decompress(base64.b64decode(piece)))["state"]


@pytest.fixture(autouse=True)
def fresh_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    # dlt waits a whole second after each load into a folder.
    start = Load.__init__

    def without_waiting(self, *arguments, **named):
        start(self, *arguments, **named)
        self._run_loop_sleep_duration = 0.01

    monkeypatch.setattr(Load, "__init__", without_waiting)


@pytest.fixture(params=["duckdb", "postgres", "filesystem"])
def target(request, tmp_path, monkeypatch):
    engine, setting, place = request.param, "CREDENTIALS", tmp_path / "store.duckdb"
    if engine == "postgres":
        place = request.getfixturevalue("database").url
    elif engine == "filesystem":
        setting, place = "BUCKET_URL", tmp_path / "lake"
    monkeypatch.setenv(f"DESTINATION__{engine.upper()}__{setting}", str(place))
    return DltTarget(engine, place)
