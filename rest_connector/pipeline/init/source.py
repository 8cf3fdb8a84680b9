"""Parses an API's description. In YAML, numbers and dates stay text, as they were written."""

import json
from typing import Any

import yaml

from rest_connector.errors import ConfigError
from rest_connector.formats import decode

# The C parser has no guard of its own against running out of stack.
_DEEPEST = 200
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):  # type: ignore[misc]
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """YAML 1.1 would also take `on` for true, and 010 for eight."""
        tag = super().resolve(kind, value, implicit)
        is_text = kind is yaml.ScalarNode and not tag.endswith((":null", ":merge"))
        return self.DEFAULT_SCALAR_TAG if is_text else tag

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Drops overridden keys, which merges of merges would multiply without end."""
        super().flatten_mapping(node)
        pairs = {k.value if isinstance(k.value, str) else k: (k, v) for k, v in node.value}
        node.value = list(pairs.values())


def parse(content: bytes) -> Any:
    document = decode(content)
    try:
        try:
            return json.loads(document, strict=False, parse_float=str)
        except ValueError:
            _check_depth(document)
            return yaml.load(document, _Loader)
    except RecursionError:
        raise ConfigError("The document is nested too deeply.") from None
    except (yaml.YAMLError, ValueError) as error:
        # The parser's message would quote the text, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f" (line {mark.line + 1})" if mark else ""
        raise ConfigError(f"The document is neither JSON nor plain YAML{place}.") from None


def _check_depth(document: str) -> None:
    depth = 0
    for event in yaml.parse(document, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise RecursionError
