"""The arguments of a push, checked before anything is opened."""

from collections.abc import Mapping, Sequence
from typing import Any

from rest_connector.config import FIELDS, Settings
from rest_connector.config.merge import merge_fields
from rest_connector.delete_limit import parse_max_delete
from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.params import plain_pairs
from rest_connector.paths import header_name
from rest_connector.templates import names_in, secrets_in
from rest_connector.urls import origin
from rest_connector.write.outcomes import is_idempotent
from rest_connector.write.run import check_method, raises_on_error
from rest_connector.write.serialize.row_template import columns_in

REMOTE_ID = "remote_id"
# Whatever may hold a credential.
_FOR_ONE_SERVER = [
    *(name for name, field in FIELDS.items() if field.group in ("Authentication", "OAuth 2")),
    *("headers", "query_params", "body", "client_cert", "client_key"),
]
_SENDING = [name for name, field in FIELDS.items() if field.group == "Sending"]
_OF_BATCHES = ("send_mode", "batch_size", "batch_key", "xml_root", "split_rejected")
_OF_RESULTS = ("results_path", "result_error_path", "result_key")


class PushArguments:
    """`create`, `update`, `delete` and `lookup` are the whole settings of each kind of request.

    `update` is None only if a changed row can't be sent at all.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        key: str | Sequence[str] | None = None,
        state: str | None = None,
        name: str | None = None,
        remote_id: str | None = None,
        update: Mapping[str, Any] | None = None,
        delete: Mapping[str, Any] | None = None,
        lookup: Mapping[str, Any] | None = None,
        max_delete: Any = None,
        on_error: str = "raise",
    ) -> None:
        check_method(settings)
        self.key = _key_columns(key)
        self.state, self.name = _text("state", state), _text("name", name)
        self.remote_id = None if remote_id is None else _text(REMOTE_ID, remote_id)
        self.max_delete, self.raising = parse_max_delete(max_delete), raises_on_error(on_error)
        self.create = settings
        if update in (None, {}):
            update = {} if is_idempotent(settings) else None
        self.update = self._changed("update", update)
        self.delete = self._changed("delete", delete)
        self.lookup = self._changed("lookup", lookup)
        if header_name(self.remote_id) and settings.sending.send_mode == "batch":
            hint = "Give the path of the id in a row's result, or set `send_mode` to row."
            raise ConfigError.of_field(REMOTE_ID, "can't be a header for a batch", hint)
        if self.delete:
            self._check_delete(self.delete)
        if self.lookup and self.lookup.endpoint.method not in ("GET", "POST"):
            raise ConfigError.of_field("lookup", "reads, so its method must be GET or POST")
        if self.lookup and not placeholders(self.lookup):
            problem = f"must name the row that it asks for, as in {{{{{self.key[0]}}}}}"
            raise ConfigError.of_field("lookup", problem)

    def _check_delete(self, delete: Settings) -> None:
        named = placeholders(delete)
        if unknown := [f"{{{{{n}}}}}" for n in named if n not in (*self.key, REMOTE_ID)]:
            problem = f"can't fill {listed(unknown, 'and')}: of a row that is gone, only the key "
            raise ConfigError.of_field("delete", problem + "and {{remote_id}} are known")
        if named or "rows" in names_in(body := delete.endpoint.body):
            return
        # A server that ignores the body of such a request would delete the whole collection.
        if body is not None or delete.endpoint.resource_path == self.create.endpoint.resource_path:
            hint = "Put {{remote_id}} or the key in its `resource_path` or `body`."
            raise ConfigError.of_field("delete", "doesn't say which record to delete", hint)

    def _changed(self, kind: str, changes: Any) -> Settings | None:
        if changes is None:
            return None
        if not isinstance(changes, Mapping) or not all(isinstance(n, str) for n in changes):
            raise ConfigError.of_field(kind, 'must be a mapping of fields, such as {"method": ...}')
        if kind == "lookup":
            changes = {"method": "GET", **changes}
        try:
            changed = self._merged(kind, changes)
            if kind != "lookup":
                check_method(changed)
        except ConfigError as error:
            error.problems = {kind: error.at(f"In {kind}").message()}
            raise
        return changed

    def _merged(self, kind: str, changes: Mapping[str, Any]) -> Settings:
        """The connection with these changes, less the fields of its own that can't apply."""
        create = self.create
        inherited = create.plain() | self._inherited_pairs(kind)
        dropped: list[str] = []
        servers = {"base_url": create.endpoint.base_url, "token_url": create.oauth.token_url}
        if any(
            changes.get(name) and url and origin(str(changes[name])) != origin(url)
            for name, url in servers.items()
        ):
            dropped += _FOR_ONE_SERVER
            dropped += ["resource_path"] if secrets_in(create.endpoint.resource_path) else []
        if any(changes[n] != inherited.get(n) for n in {"method", "resource_path"} & {*changes}):
            dropped += ["idempotent"] if create.sending.omit_nulls else ["idempotent", "omit_nulls"]
        if kind == "lookup":
            dropped += ["body", *_SENDING]
        elif kind == "delete":
            dropped += ["body", "row_key", *_OF_RESULTS]
        elif "body" in changes and "rows" not in names_in(changes["body"]):
            dropped += ["row_key"]
        if kind != "lookup" and create.sending.send_mode == "batch":
            fields = merge_fields(inherited | dict.fromkeys(dropped), changes)
            parts = [fields.get(name) for name in ("resource_path", "query_params", "headers")]
            parts += [fields["body"]] if "rows" in names_in(fields.get("body")) else []
            if changes.get("send_mode", "row" if columns_in(parts) else "batch") == "row":
                is_envelope = "rows" in names_in(create.endpoint.body)
                dropped += [*_OF_BATCHES, *_OF_RESULTS, *(["body"] if is_envelope else [])]
        fields = merge_fields(inherited | dict.fromkeys(dropped), changes)
        named = (*dropped, *changes, "headers", "query_params")
        return create.replace(**{name: fields.get(name) for name in named})

    def _inherited_pairs(self, kind: str) -> dict[str, Any]:
        endpoint = self.create.endpoint

        def applies(pair: tuple[str, str | None]) -> bool:
            return kind != "delete" or set(columns_in(pair[1])) <= set(self.key)

        # Under the create's own idempotency key, the server would drop any later request.
        own_key = (self.create.sending.idempotency_header or "Idempotency-Key").lower()
        headers = [
            pair for pair in endpoint.headers if applies(pair) and pair[0].lower() != own_key
        ]
        params = tuple(filter(applies, endpoint.query_params))
        return {"headers": headers or None, "query_params": plain_pairs(params) or None}


def placeholders(settings: Settings) -> list[str]:
    """The columns that a request names, and remote_id."""
    fields = settings.endpoint
    return columns_in([fields.resource_path, fields.query_params, fields.headers, fields.body])


def _key_columns(key: Any) -> list[str]:
    names = [key] if isinstance(key, str) else key
    if not isinstance(names, list | tuple) or not names:
        raise ConfigError.of_field("key", "must name the column or columns that tell rows apart")
    return list(dict.fromkeys(_text("key", name) for name in names))


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ConfigError.of_field(name, "is required" if value is None else "must be text")
    return value
