"""Whether a POST can be sent again and again, and how a test sends one that can't."""

import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from rest_connector.config import FIELDS, Settings
from rest_connector.config.secret_fields import from_json
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.read.discovery.cache import ResponseCache

IF_IT_READS = 'If this POST only reads, set `post_for="reading"`.'
_ASKS = re.compile(
    r"q|query|search|jql|filters?|where|limit|offset|page|pagesize|perpage|maxresults|startat"
    r"|(start)?cursor|paging|pagination|page(number|token)"
)
# These prove nothing alone: {"fields": ...} is also how some APIs take a new record.
_BESIDE_A_QUERY = re.compile(r"variables|operationname|sorts?|orderby|fields|select")
_QUERY_PATH = re.compile(r"([/:.]_?(search|query|graphql)|[:.]list)(\.json)?/?$", re.I)


def is_undecided_post(settings: Settings, mode: str | None) -> bool:
    """Whether nobody has said what it is for. An export job's POST is sent once in any case."""
    endpoint = settings.endpoint
    is_said = mode is not None or endpoint.post_for != "auto" or settings.job.job_status_path
    return endpoint.method == "POST" and not is_said


def may_create(settings: Settings, mode: str | None) -> bool:
    """Whether it is a POST that nothing shows to be a query."""
    if not is_undecided_post(settings, mode):
        return False
    endpoint = settings.endpoint
    is_paged = any(FIELDS[name].group == "Paging" for name in settings.given)
    is_query = _QUERY_PATH.search(f"/{endpoint.resource_path or urlsplit(endpoint.base_url).path}")
    return not (is_paged or settings.pace.idempotent or is_query or _only_asks(endpoint.body))


def _only_asks(body: object) -> bool:
    try:
        data = from_json(body) if isinstance(body, str) else body
    except ConfigError:
        return False
    # {"page": {...}} is a new page, and no page number.
    if not isinstance(data, Mapping) or isinstance(data.get("page"), Mapping):
        return False
    keys = [folded(str(key)) for key in data]
    deciding = [key for key in keys if not _BESIDE_A_QUERY.fullmatch(key)]
    return bool(deciding) and all(map(_ASKS.fullmatch, deciding))


class SingleResponse(ResponseCache):
    """Sends one request. Every later probe gets its response, or its error."""

    _outcome: HttpRequest | RestConnectorError | None = None

    def get(self, request: HttpRequest, repeat: int) -> HttpResponse:
        if self._outcome is None:
            try:
                single = replace(request, idempotent=False, once=True)
                self.add(request, self.sender.send(single))
                self._outcome = request
            except RestConnectorError as error:
                self._outcome = error
        if isinstance(self._outcome, RestConnectorError):
            raise self._outcome
        return super().get(self._outcome, 0)
