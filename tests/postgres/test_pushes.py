"""A pipeline's pushes, with this folder's `target`."""

from tests.pipeline.test_pushes import *  # noqa: F403

del test_in_sqlite_a_name_gives_an_expression_its_type  # noqa: F821
del test_in_duckdb_a_query_gets_the_memory_that_it_needs  # noqa: F821
