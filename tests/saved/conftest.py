import keyring
import keyring.backends.fail
import keyring.core
import pytest

from tests.saved.home import new_home


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return new_home(tmp_path, monkeypatch)


@pytest.fixture
def no_keyring(home):
    keyring.set_keyring(keyring.backends.fail.Keyring())
