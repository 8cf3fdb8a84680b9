from tests.sync.conftest import target  # noqa: F401
