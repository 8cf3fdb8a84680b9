import pytest

from tests.cli.running import run


@pytest.mark.parametrize(
    ("dtype", "hint"), [("id=strng", "Did you mean string"), ("idd=str", "Did you mean id")]
)
def test_a_typo_in_dtype_is_named_before_anything_is_sent(serve, tmp_path, dtype, hint):
    server, file = serve({}), tmp_path / "rows.csv"
    file.write_text("id,n\n1,2\n")
    result = run("write", str(file), server.url, "--dtype", dtype)
    assert result.exit_code != 0
    assert hint in result.output
    assert server.calls == []


def test_a_code_keeps_its_spelling_in_a_tested_url(serve, tmp_path):
    server, file = serve([{"n": 1}]), tmp_path / "versions.csv"
    file.write_text("version,n\n1.10,2\n")
    run("test", server.url + "/v/{{version}}", "--rows", str(file))
    assert server.calls[0].path == "/v/1.10"
