import json
import tomllib
from types import SimpleNamespace

import pytest

from tests.cli.running import run


@pytest.fixture
def init(tmp_path):
    """Runs `init` on data, text or bytes. `tables` has each table with the defaults applied."""

    def draft(document, *arguments):
        content = json.dumps(document) if isinstance(document, dict) else document
        source, file = tmp_path / "document", tmp_path / "shop.toml"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        done = run("init", source, "-o", file, "--overwrite", *arguments)
        assert done.exit_code == 0, done.stderr
        text = file.read_text("utf-8")
        data = tomllib.loads(text)
        tables = {name: data["defaults"] | own for name, own in data["tables"].items()}
        return SimpleNamespace(file=file, text=text, data=data, tables=tables, said=done.stderr)

    return draft
