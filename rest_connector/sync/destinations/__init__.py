"""Where a sync puts its rows. A new destination is one module here and one row in `registry.py`.

The module has `connect(location, table, writing, closing)`, which returns a `base.Destination`.
For a SQL database, subclass `database.Database` and let `sql.SqlDestination` do the rest.
"""
