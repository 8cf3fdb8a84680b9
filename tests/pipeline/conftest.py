import pytest

from tests.pipeline.shop import Shop
from tests.sync.conftest import target  # noqa: F401


@pytest.fixture
def shop(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-4f9a1c77e2")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return Shop(serve, tmp_path)
