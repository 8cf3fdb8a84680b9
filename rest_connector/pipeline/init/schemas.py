"""What a JSON Schema or an example says of a response, one level at a time.

Nothing is expanded until it is asked for, and each node only once. So recursive schemas and
aliases of aliases cost no more than their text.
"""

from dataclasses import dataclass, field
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from rest_connector.pipeline.init.api import LeftOut, is_true, mapping, sequence, text

_EXAMPLE_KINDS = {dict: "object", list: "array", int: "integer", str: "string", bool: "boolean"}


@dataclass
class Shape:
    """`kind` is a JSON Schema type, or empty if unknown. `partial` fields may be absent."""

    schemas: "Schemas"
    kind: str = ""
    properties: dict[str, Any] = field(default_factory=dict)
    items: Any = None
    nullable: bool = False
    partial: set[str] = field(default_factory=set)

    def field(self, name: str) -> "Shape":
        """A field in another file has an unknown shape, which needn't cost the table."""
        return self._below(self.properties[name])

    def item(self) -> "Shape":
        return self._below(self.items)

    def _below(self, node: Any) -> "Shape":
        try:
            return self.schemas.shape(node)
        except LeftOut:
            return Shape(self.schemas)


class Schemas:
    def __init__(self, document: Any = None) -> None:
        # With nothing to retrieve by, the registry can reach no file or server.
        self._resolver = Registry().with_resource("", Resource.opaque(document)).resolver()
        self._shapes: dict[int, tuple[Any, Shape]] = {}

    def resolve(self, node: Any) -> dict[str, Any]:
        """The object that a chain of `$ref`s ends in."""
        seen = set()
        while ref := text(mapping(node).get("$ref")):
            if ref in seen:
                raise LeftOut("its $ref leads back to itself")
            seen.add(ref)
            node = self._lookup(ref)
        return mapping(node)

    def shape(self, node: Any) -> Shape:
        if id(node) not in self._shapes:
            # A schema that includes itself finds this. The node is kept so that its id is too.
            self._shapes[id(node)] = node, Shape(self)
            try:
                self._shapes[id(node)] = node, self._build(mapping(node))
            except (LeftOut, RecursionError):
                del self._shapes[id(node)]
                raise
        return self._shapes[id(node)][1]

    def _lookup(self, ref: str) -> Any:
        if not ref.startswith("#"):
            raise LeftOut("it needs a $ref to another file or server, which isn't followed")
        try:
            return self._resolver.lookup(ref).contents
        except (Unresolvable, ValueError, TypeError):
            raise LeftOut(f"its $ref {ref} leads nowhere") from None

    def _build(self, node: dict[str, Any]) -> Shape:
        kinds = [text(one) for one in sequence(node.get("type")) or [node.get("type")]]
        own = Shape(self, next((kind for kind in kinds if kind != "null"), "null"))
        own.properties, own.items = mapping(node.get("properties")), node.get("items")
        own.kind = own.kind or ("object" if own.properties else "array" if own.items else "")
        own.nullable = "null" in kinds or is_true(node.get("nullable", node.get("x-nullable")))
        parts = [own, *map(self.shape, sequence(node.get("allOf")))]
        if ref := text(node.get("$ref")):
            parts.append(self.shape(self._lookup(ref)))
        if choices := sequence(node.get("oneOf")) or sequence(node.get("anyOf")):
            parts.append(self._combine("oneOf", list(map(self.shape, choices))))
        shape = self._combine("allOf", parts)
        if "example" in node and not (shape.properties or shape.items):
            return self._combine("allOf", [shape, self._of_example(node["example"])])
        return shape

    def _combine(self, how: str, parts: list[Shape]) -> Shape:
        shape = Shape(self, nullable=any(part.nullable for part in parts))
        parts = [part for part in parts if part.kind != "null"]
        kinds = [part.kind for part in parts if part.kind]
        shape.kind = "array" if "array" in kinds else next(iter(kinds), "")
        found: dict[str, list[Any]] = {}
        for part in parts:
            shape.partial |= part.partial
            for name, node in part.properties.items():
                found.setdefault(name, []).append(node)
        for name, nodes in found.items():
            shape.properties[name] = {how: nodes} if nodes[1:] else nodes[0]
            if how == "oneOf" and len(nodes) < len(parts):
                shape.partial.add(name)
        items = [part.items for part in parts if part.items]
        shape.items = {how: items} if items[1:] else next(iter(items), None)
        return shape

    def _of_example(self, value: Any) -> Shape:
        shape = Shape(self, _EXAMPLE_KINDS.get(type(value), ""), nullable=value is None)
        shape.properties = {name: {"example": one} for name, one in mapping(value).items()}
        if items := sequence(value)[:20]:
            shape.items = {"oneOf": [{"example": one} for one in items]}
        return shape
