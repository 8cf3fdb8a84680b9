"""PostgreSQL won't change a column that a view uses, so such views are dropped and made again."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rest_connector.errors import ConfigError
from rest_connector.sync.destinations.base import Database

# The views on these columns and the views on those, each after all that it uses. One is plain
# if this user may make it again, and it has nothing that the statement here would leave out.
_VIEWS = """
WITH RECURSIVE uses AS (
    SELECT rule.ev_class AS view, refobjid, refobjsubid FROM pg_depend
    JOIN pg_rewrite AS rule ON classid = 'pg_rewrite'::regclass AND rule.oid = objid
    WHERE refclassid = 'pg_class'::regclass AND rule.ev_class <> refobjid
), found(view, depth) AS (
    SELECT view, 1 FROM uses JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refobjid = to_regclass($1) AND attname = ANY($2::text[])
    UNION SELECT uses.view, depth + 1 FROM uses JOIN found ON refobjid = found.view WHERE depth < 99
)
SELECT oid::regclass::text,
    relkind = 'v' AND relpersistence = 'p' AND NOT relhastriggers AND pg_has_role(relowner, 'USAGE')
        AND (SELECT count(*) FROM pg_rewrite WHERE ev_class = pg_class.oid) = 1
        AND NOT EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = pg_class.oid
            AND (attacl IS NOT NULL OR atthasdef)),
    format('CREATE VIEW %s %s AS %s ALTER VIEW %1$s OWNER TO %4$s; %5$s', oid::regclass,
        'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid),
        relowner::regrole,
        (SELECT string_agg(format('COMMENT ON %s IS %L;',
            coalesce('COLUMN ' || objoid::regclass || '.' || quote_ident(attname),
                'VIEW ' || objoid::regclass), description), '')
         FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
         WHERE objoid = pg_class.oid AND classoid = 'pg_class'::regclass))
FROM pg_class JOIN (SELECT view, max(depth) AS depth FROM found GROUP BY 1) AS views ON view = oid
ORDER BY depth, 1
"""
_GRANTS = """
SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN 'WITH GRANT OPTION' ELSE '' END
FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1) AND grantee <> relowner
"""


class View(NamedTuple):
    """`name` and `definition` are SQL."""

    name: str
    is_plain: bool
    definition: str


def views_using(database: Database, columns: Sequence[str]) -> list[View]:
    return [View(*row) for row in database.rows(_VIEWS, database.table, list(columns))]


@contextlib.contextmanager
def set_aside(database: Database, views: Sequence[View]) -> Iterator[None]:
    """They come back with their owners, options, comments and grants."""
    grants = {view.name: database.rows(_GRANTS, view.name) for view in views}
    for view in reversed(views):
        database.run(f"DROP VIEW {view.name}")
    yield
    for view in views:
        try:
            database.run(view.definition)
        except ConfigError as problem:
            raise ConfigError(
                f"The view {view.name} doesn't work with the wider types that {database.name} "
                f"needs. Drop it, run the sync, and make it again. {problem}"
            ) from None
        # Default privileges may have given the new view more than the old one had.
        for _, role, _ in database.rows(_GRANTS, view.name):
            database.run(f"REVOKE ALL ON {view.name} FROM {role}")
        for right, role, passing_on in grants[view.name]:
            database.run(f"GRANT {right} ON {view.name} TO {role} {passing_on}")
