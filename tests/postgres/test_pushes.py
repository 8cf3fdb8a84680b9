"""A pipeline's pushes, with this folder's `target`."""

from tests.pipeline.test_pushes import *  # noqa: F403

del test_in_sqlite_a_name_gives_an_expression_its_type  # noqa: F821
