"""Digests of a sync's settings, which tell whether what an earlier run stored is still valid."""

import functools
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rest_connector.config import Settings
from rest_connector.params import Pairs
from rest_connector.read.marks import Watermark
from rest_connector.secrets.format_1 import names_credential
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.sync.filters import Filters, facts_digest
from rest_connector.table.transform import describe_code

if TYPE_CHECKING:
    from rest_connector.sync.arguments import SyncJob

# These decide whether a read is accepted, not what its pages hold, so they aren't in a digest.
_COMPLETENESS_FIELDS = {"max_pages", "check_total"}
_ABOUT_ONE_RUN = {"full_refresh", "parents", "max_delete", "on_type_change", "full_read_every"}


class Digests:
    """Their contents are part of the stored format. `parents` is what they say of the parents."""

    def __init__(self, job: "SyncJob", settings: Settings, redactor: Redactor, parents: Any):
        self._job, self._settings, self._redactor = job, settings, redactor
        # A checkpoint counts parents, so it is valid only for those with this digest.
        self.parents_read: str | None = None
        self.describe_parents(parents)

    def describe_parents(self, parents: Any) -> None:
        self._parents = parents
        self.filters = Filters(self._selecting(), self._settings.auth.secret, self._redactor)

    @functools.cached_property
    def parent_filters(self) -> Filters:
        """Those under which each parent's watermark is valid, whichever the others are."""
        if self._job.parent or not self._job.has_parents:
            return self.filters
        source = self._selecting(has_rows=False)
        return Filters(source, self._settings.auth.secret, self._redactor)

    @functools.cached_property
    def feed_filters(self) -> Filters:
        """Those under which the server's changes are the same, whatever is made of them."""
        source = self._selecting(has_rows=bool(self._job.parent), is_shaped=False)
        return Filters(source, self._settings.auth.secret, self._redactor)

    @functools.cached_property
    def row_filters(self) -> Filters:
        """What selects the rows, but for the server's address, the parents and the span."""
        settings, endpoint = self._settings, self._settings.endpoint
        url = urlsplit(endpoint.base_url or "")
        facts = [url.path, url.query, endpoint.resource_path, endpoint.body]
        pairs = [_sorted_pairs(self._job.params), _sorted_pairs(endpoint.headers)]
        return Filters([facts, pairs], settings.auth.secret, self._redactor)

    def source(self) -> str:
        """A digest of the settings that select rows, less all that might be a credential."""
        return self._digest(*self._selecting())

    def has_filters(self, stored: str | None) -> bool:
        """Format 1 has no such digest, and goes by the others alone."""
        return stored is None or self.filters.match(stored)

    def _selecting(self, *, has_rows: bool = True, is_shaped: bool = True) -> list[Any]:
        settings, endpoint = self._settings, self._settings.endpoint
        auth = settings.auth
        # With no secret beside it, the username is an API key, and must stay out of the digest.
        has_secret = auth.secret or auth.secret_env or auth.secret_file
        parents = self._parents if has_rows else "for_each"
        return [
            [endpoint.base_url, endpoint.resource_path, endpoint.method, endpoint.body],
            [_sorted_pairs(self._job.params), _sorted_pairs(endpoint.headers)],
            [auth.username if has_secret else None, settings.parsing.records_path],
            [parents, self._job.options.explode, self._job.field, self._job.param],
            *([{"mark_path": self._job.mark_path}] if self._job.mark_path else []),
            *([] if settings.parsing.records_orient == "records" else ["columns"]),
            # A merge fills in the old rows' columns by reading them again. An append would
            # add those rows a second time.
            *self._shaping(is_shaped and self._job.mode == "merge"),
            *(self._job.load.source() if is_shaped else []),
        ]

    def _shaping(self, is_wanted: bool = True) -> list[Any]:
        """Nothing if none was given, so that digests from before these arguments still match."""
        given = self._job.options.shaping.given()
        return [json.dumps(given, sort_keys=True)] if given and is_wanted else []

    def paging(self) -> str:
        """A digest of the settings for which paging that a run found is valid."""
        endpoint = self._settings.endpoint
        return self._digest(
            [endpoint.base_url, endpoint.resource_path, endpoint.method, endpoint.body],
            [_sorted_pairs(self._job.params), _sorted_pairs(endpoint.headers)],
            [self._job.param, self._page_settings()],
        )

    def checkpoint(self, watermark: Watermark | None) -> str:
        """A digest of all that the stage and its checkpoint depend on."""
        return self._digest(
            [self.source(), watermark and watermark.text, self._page_settings()],
            [self._job.options.dtypes, self._job.options.limit],
            [self._job.mode, self._job.key, self._job.full_refresh],
            *self._shaping(),
            *(describe_code(code) for code in [self._job.options.shaping.transform] if code),
            *([self._job.range] if self._job.range else []),
            *["partial_rows"] * self._job.load.partial_rows,
            *([self.parents_read] if self.parents_read else []),
            *([{"deleted_field": self._job.deletes.field}] if self._job.deletes.field else []),
        )

    def rows(self) -> str:
        """A digest of the settings that decide which rows an unchanged parent has in the table."""
        shaping = self._job.options.shaping
        own = {n: v for n, v in self._job.given.items() if v and n not in _ABOUT_ONE_RUN}
        return self._digest(
            [self.source(), self._page_settings(), self._job.options.dtypes, self._shaping()],
            [
                own,
                self._job.range,
                self._job.start,
                shaping.transform and describe_code(shaping.transform),
            ],
        )

    def _page_settings(self) -> dict[str, Any]:
        settings = self._settings
        names = {*vars(settings.paging), *vars(settings.parsing), "request_format"}
        names |= {"job_status_path", "job_result_path"}
        names -= _COMPLETENESS_FIELDS
        # Only what was given, so that a field that a later version adds changes nothing.
        return {name: value for name, value in settings.plain().items() if name in names}

    def _digest(self, *facts: Any) -> str:
        return facts_digest(facts, self._without_secrets)

    def _without_secrets(self, value: Any, name: str = "") -> Any:
        if isinstance(value, Mapping):
            items = sorted(value.items(), key=lambda pair: str(pair[0]))
            return {str(key): self._without_secrets(item, str(key)) for key, item in items}
        if isinstance(value, list | tuple):
            return [self._without_secrets(item) for item in value]
        redactor = self._redactor
        # The name alone isn't enough: a short `key=ABC` is more likely a filter than a credential.
        if not isinstance(value, str) or not redactor.holds_secret(value):
            return value
        return MASK if name and names_credential(name) else redactor.text_for_digest(value)


def _sorted_pairs(pairs: Pairs) -> list[dict[str, str | None]]:
    return [{name: value} for name, value in sorted(pairs, key=lambda pair: pair[0])]
