"""Keeps the child tables of `children`, in the transaction that loads their parent.

Items wait in a temporary table with the place of their record, and take their key from the
parent's work table. So they have its types, and only the record that counts gives any.
"""

import logging
from collections.abc import Iterator, Sequence

import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.messages import nearest, printable
from rest_connector.sync.added_columns import parent_key_column
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.child_rows import Items
from rest_connector.sync.column_types import NULL, Column, SqlType
from rest_connector.sync.destinations.database import Database, quoted
from rest_connector.sync.merge import WORK, WorkTable, comparable
from rest_connector.sync.schema_changes import SchemaPlan, choose_names
from rest_connector.sync.state import OWN_PREFIX, State, StoredChild, StoredColumn
from rest_connector.sync.typed_rows import TypedRows, joined

log = logging.getLogger(__name__)

_INDEX = "_index"


class ChildTable:
    """The table of one list. `name` is the list's final name, and `path` its own."""

    def __init__(
        self, job: SyncJob, parent: Database, state: State, name: str, path: str, items: Items
    ) -> None:
        self._job, self._state, self._name, self.path, self._items = job, state, name, path, items
        self._stored = state.children.get(name)
        taken = {n: child.table for n, child in state.children.items()}
        wanted = f"{parent.name}__{name.replace('.', '__')}"
        table = taken.get(name) or choose_names(parent, [wanted], {}, [], [*taken.values()])[wanted]
        self._database = parent.for_table(table)
        self._exists = bool(parent.columns(table))
        if self._exists and not self._stored:
            raise ConfigError(
                printable(f"children would load {name} into {table}, which is another table."),
                hint="Drop or rename that table, or give the list another name with `rename`.",
            )
        if self._stored and not self._exists:
            log.warning("The table %s is gone. A full_refresh brings back all its rows.", table)
        self._record = state.children[name] = StoredChild(table, path)
        self._work = f"{OWN_PREFIX}_items_{list(state.children).index(name)}"

    def own_names(self) -> list[str]:
        """Those of its columns, as `rename` and `select` spell them."""
        names = [*self._items.schema.final_names]
        if stored := self._stored:
            names += map(self._items.namer.own_name, stored.columns)
        return [self.path, *(f"{self.path}.{n}" for n in names or self._items.namer.rename)]

    def prepare(self, key: Sequence[Column], replaces: bool) -> list[str]:
        """Changes the table's columns, stages the items, and returns the changes."""
        job, database, items, stored = self._job, self._database, self._items, self._stored
        old = stored.key if stored and self._exists else {}
        if old and list(old) != job.key and not replaces:
            raise ConfigError(
                f"primary_key has changed, and {database.name} refers to rows by the old one.",
                hint="Pass `full_refresh` once.",
            )
        wanted = [parent_key_column(name) for name in job.key]
        given = {parent_key_column(name): old[name].column for name in job.key if name in old}
        names = choose_names(database, wanted, given, [])
        self._key = [c._replace(name=names[n]) for n, c in zip(wanted, key, strict=True)]
        self._record.key = {
            n: StoredColumn(c.name, c.kind) for n, c in zip(job.key, self._key, strict=True)
        }
        index = Column(_INDEX, database.declared(SqlType("integer")), SqlType("integer"))
        state = State(stored.columns if stored else {}, final_names=items.namer.pinned)
        rows = TypedRows(job, database, state, items.schema, items.batches, items.namer)
        rows.dtypes, rows.fixed, rows.label = items.dtypes, [*self._key, index], f"{self._name}."
        self._check_dtypes(state)
        rows.keep_xml_lists()
        plan = rows.plan()
        rows.settle(plan)
        for name, column in zip(job.key, self._key, strict=True):
            if name in old and (kind := old[name].kind) and kind != column.kind:
                was = Column(column.name, database.declared(kind), NULL if replaces else kind)
                plan.follow(was, column.kind)
        changes = plan.apply(job.load.keeps_types)
        self._record.columns = state.columns
        self._record.final_names = items.namer.pinned | rows.schema.final_names
        if replaces and self._exists:
            database.run(f"DELETE FROM {database.table}")
        self._stage(rows, plan)
        return changes if self._exists else [f"Added table {database.name}."]

    def changed(self, work: WorkTable) -> str:
        """A query for the places of the rows whose items differ from the stored ones."""
        new = "".join(f", {comparable(f'item.{a}', c)} AS {a}" for a, c in self._columns.items())
        old = "".join(
            f", {comparable(f'kept.{quoted(c.name)}', c)}" for c in self._columns.values()
        )
        source = work.source_of(self.path)
        return (
            f"SELECT place FROM (SELECT {WORK}.place, 1 AS side, item.item{new} FROM {WORK} "
            f"JOIN {self._work} AS item ON item.place = {source} "
            f"UNION ALL SELECT {WORK}.place, -1, kept.{_INDEX}{old} FROM {WORK} "
            f"JOIN {self._database.table} AS kept ON {work.matches(self._key)} "
            f"WHERE {source} IS NOT NULL) AS together "
            f"GROUP BY {', '.join(['place', 'item', *self._columns])} HAVING sum(side) <> 0"
        )

    def load(self, work: WorkTable) -> None:
        """Replaces the items of the rows in `work`."""
        database, source = self._database, work.source_of(self.path)
        key = ", ".join(work.key_values())
        if self._exists:
            theirs = ", ".join(comparable(quoted(c.name), c) for c in self._key)
            ours = ", ".join(map(comparable, work.key_values(), self._key))
            database.run(
                f"DELETE FROM {database.table} WHERE ({theirs}) IN "
                f"(SELECT {ours} FROM {WORK} WHERE {source} IS NOT NULL)"
            )
        names = ", ".join(quoted(c.name) for c in (*self._key, *self._columns.values()))
        database.run(
            f"INSERT INTO {database.table} ({_INDEX}, {names}) SELECT item.item, {key}"
            f"{''.join(f', item.{alias}' for alias in self._columns)} "
            f"FROM {self._work} AS item JOIN {WORK} ON item.place = {source}"
        )
        database.run(f"DROP TABLE {self._work}")
        database.index(self._key)

    def _check_dtypes(self, state: State) -> None:
        schema, namer = self._items.schema, self._items.namer
        known = [name for name in schema.final_names if name not in schema.unseen_dtypes]
        known += map(namer.own_name, state.columns)
        for name in schema.unseen_dtypes:
            # Few items may lack a field, so only a likely misspelling is refused.
            if name not in known and (meant := nearest(name, known)):
                detail = f"dtypes names {self.path}.{name}, and no item has that column."
                raise ConfigError(printable(detail + meant))

    def _stage(self, rows: TypedRows, plan: SchemaPlan) -> None:
        database = self._database
        self._columns = {f"c{at}": column for at, column in enumerate(plan.columns.values())}
        aliases = {column.name: alias for alias, column in self._columns.items()}
        types = "".join(f", {alias} {column.declared}" for alias, column in self._columns.items())
        database.run(f"CREATE TEMPORARY TABLE {self._work} (place BIGINT, item BIGINT{types})")

        def tables() -> Iterator[pa.Table]:
            first_row = 0
            for batch, positions in self._items.with_positions():
                cells = rows.fit(batch, plan, first_row)
                yield pa.table(positions | {aliases[name]: cells[name] for name in cells})
                first_row += batch.rows

        for table in joined(tables()):
            database.insert(self._work, table)
        database.analyze(self._work)


def delete_orphans(database: Database, state: State) -> None:
    """Deletes the rows of child tables whose row in the table of `database` is gone."""
    columns = {column.name: column for column in database.columns(database.name)}
    for child in state.children.values():
        if not database.columns(child.table) or not child.key.keys() <= state.columns.keys():
            continue
        table, same = database.qualified(child.table), []
        for name, stored in child.key.items():
            column = columns[state.columns[name].column]
            # A table that `children` no longer names may have the key's older type.
            kind = state.columns[name].kind
            column = (
                column._replace(kind=SqlType("json")) if kind not in (None, stored.kind) else column
            )
            pair = f"kept.{quoted(column.name)}", f"{quoted(child.table)}.{quoted(stored.column)}"
            same.append(" = ".join(comparable(side, column) for side in pair))
        parent = f"SELECT 1 FROM {database.table} AS kept WHERE {' AND '.join(same)}"
        if database.for_table(child.table).has_rows():
            database.run(f"DELETE FROM {table} WHERE NOT EXISTS ({parent})")
