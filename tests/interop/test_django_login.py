"""Logs in by cookie at Django's own form, with its CSRF checks on."""

import pytest

from rest_connector import AuthError, Connection
from tests.interop.servers import free_port, running
from tests.loopback import columns, numbered


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("login"), free_port()
    arguments = ["-m", "tests.interop.servers.django_login", port, folder / "db"]
    with running(arguments, port, folder) as url:
        yield Connection(
            base_url=url,
            resource_path="/notes/",
            pagination="none",
            auth="login",
            token_url=f"{url}/login/",
            login_format="form",
            login_body={"username": "etl", "password": "{{secret}}"},
            secret="example-password",
            csrf_header="X-CSRFToken",
        )


def test_writes_and_reads_across_an_expired_session(notes):
    writer = notes.replace(method="POST")
    assert writer.write(numbered(1, 2)).accepted == 2
    assert columns(notes.replace(resource_path="/expire/").read()) == {"ended": [1]}
    assert writer.write(numbered(3, 4)).accepted == 2
    assert columns(notes.read()) == {"n": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"secret": "mistaken"}, "secret"), ({"csrf_header": None}, "csrf_header")],
)
def test_a_failed_login_names_the_field(notes, fields, named):
    with pytest.raises(AuthError) as caught:
        notes.replace(**fields).read()
    assert named in caught.value.hint
