"""Turns a curl command line into fields. No shell runs, and no file or variable is read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from rest_connector.config.curl_auth import extract_auth, map_texts, without_env
from rest_connector.config.fields import FIELDS, TEMPLATE_FIELDS
from rest_connector.config.kinds import PROXY_SCHEMES
from rest_connector.config.shell_words import VARIABLE, split_words
from rest_connector.errors import ConfigError
from rest_connector.messages import listed, printable
from rest_connector.params import plain_pairs
from rest_connector.templates import json_template
from rest_connector.urls import params_of, split_url

_LETTERS = """
A=user-agent b=cookie c=cookie-jar C=continue-at d=data D=dump-header e=referer E=cert f=fail
F=form g=globoff G=get H=header i=include I=head J=remote-header-name k=insecure K=config
L=location m=max-time n=netrc N=no-buffer o=output O=remote-name P=ftp-port q=disable Q=quote
r=range s=silent S=show-error t=telnet-option T=upload-file u=user U=proxy-user v=verbose
w=write-out x=proxy X=request y=speed-time Y=speed-limit z=time-cond #=progress-bar
"""
_TAKE_A_VALUE = """
abstract-unix-socket alt-svc aws-sigv4 cacert capath cert cert-type ciphers config connect-timeout
connect-to continue-at cookie cookie-jar create-file-mode crlfile curves data data-ascii
data-binary data-raw data-urlencode delegation dns-interface dns-ipv4-addr dns-ipv6-addr
dns-servers doh-url dump-header engine etag-compare etag-save expect100-timeout form form-string
ftp-port happy-eyeballs-timeout-ms header hsts interface json keepalive-time key key-type krb
libcurl limit-rate local-port login-options max-filesize max-redirs max-time netrc-file noproxy
oauth2-bearer output output-dir parallel-max pass pinnedpubkey preproxy proto proto-default
proto-redir proxy proxy-cacert proxy-capath proxy-cert proxy-cert-type proxy-ciphers proxy-header
proxy-key proxy-key-type proxy-pass proxy-user pubkey quote range rate referer request
request-target resolve retry retry-delay retry-max-time service-name socks4 socks4a socks5
socks5-hostname speed-limit speed-time stderr telnet-option time-cond tls-max tls13-ciphers
tlspassword tlsuser trace trace-ascii unix-socket upload-file url url-query user user-agent
variable write-out
"""
# These shape what curl prints, or ask for what a connection does anyway.
_CHANGE_NOTHING = """
basic compressed disable fail fail-with-body globoff http1.1 include location no-buffer
no-progress-meter progress-bar show-error show-headers silent tlsv1.2 verbose
"""
_SHORT = dict(pair.split("=") for pair in _LETTERS.split())
_WITH_VALUE = frozenset(_TAKE_A_VALUE.split())
_NO_EFFECT = frozenset(_CHANGE_NOTHING.split())
_AS_FIELD = {
    "cacert": "ca_bundle",
    "capath": "ca_bundle",
    "key": "client_key",
    "max-time": "timeout",
    "connect-timeout": "connect_timeout",
    "retry": "max_retries",
    "retry-delay": "retry_delay",
    "rate": "rate_limit",
}
_AS_HEADER = {"user-agent": "User-Agent", "referer": "Referer"}
_SOCKS_SCHEMES = {"socks4": "socks4", "socks5": "socks5", "socks5-hostname": "socks5h"}
_DATA = ("data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json")
# A browser's copy has these; the connection sets them for each request.
_MANAGED_HEADERS = {"accept-encoding", "connection", "content-length", "te", "transfer-encoding"}
_CONDITIONS = {"if-none-match", "if-modified-since"}
_AWS_SCOPE = re.compile(r"aws:amz:([\w\x00-]+):([\w\x00-]+)", re.I)
_FORMS = ("form", "form-string")
_ABOUT_FILES = "it names a file. Give the text as body"


@dataclass(frozen=True, repr=False)
class FromCurl:
    """`fields` aren't validated yet. `notes` has a sentence on each thing not carried over."""

    fields: dict[str, Any]
    notes: list[str]


def from_curl(line: str) -> FromCurl:
    words, cut_at = split_words(re.sub(r"^\s*(?:```\w*\s+)?(?:[$>%] )?|```\s*$", "", line))
    if not words or not re.fullmatch(r"(.*[/\\])?curl(\.exe)?", words[0], re.I):
        raise ConfigError("A curl line must start with the word curl.")
    command = _Command()
    for name, value in _parse_options(words[1:]):
        command.add_option(name, value)
    if cut_at:
        command.notes.append(f"What follows {cut_at} was left out: it isn't part of the request.")
    fields = extract_auth(command.to_fields(), command.user, command.notes)
    for name in fields.keys() & TEMPLATE_FIELDS:
        fields[name] = map_texts(fields[name], lambda text: without_env(text, command.notes))
    return FromCurl(fields, list(dict.fromkeys(command.notes)))


def _parse_options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option's long name and its value. A URL comes as the option `url`."""
    rest = iter(words)

    def value_for(name: str) -> str:
        if (value := next(rest, None)) is None:
            raise ConfigError(f"The curl line ends where --{name} needs a value.")
        return value

    for word in rest:
        if word == "--":
            yield from (("url", url) for url in rest)
        elif found := re.fullmatch(r"(?:--|[\u2013\u2014](?=[a-z]{2}))([\w.-]+)(=.*)?", word, re.S):
            name, attached = found.groups()
            if attached:
                yield name, attached[1:]
            else:
                yield name, value_for(name) if name in _WITH_VALUE else ""
        elif re.match(r"[-\u2013].", word):
            for place, letter in enumerate(word[1:], 2):
                name = _SHORT.get(letter, letter)
                if name in _WITH_VALUE:
                    yield name, word[place:] or value_for(name)
                    break
                yield name, ""
        else:
            yield "url", word


@dataclass(repr=False)
class _Command:
    """Collects a curl line's options, and turns them into fields."""

    fields: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    headers: dict[str, tuple[str, str]] = field(default_factory=dict)
    data: list[str] = field(default_factory=list)
    query: list[str] = field(default_factory=list)
    parts: list[tuple[str, str]] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    user: str | None = None

    def add_option(self, name: str, value: str) -> None:
        self.options[name] = value
        if name == "url":
            self.urls.append(value)
        elif name in _AS_FIELD:
            self.fields[_AS_FIELD[name]] = value
        elif name in _AS_HEADER:
            self._add_header(f"{_AS_HEADER[name]}: {value}")
        elif name == "header":
            self._add_header(value)
        elif name == "oauth2-bearer":
            self._add_header(f"Authorization: Bearer {value}")
        elif name == "cookie" and ("=" in value or VARIABLE.fullmatch(value)):
            self._add_header(f"Cookie: {value}")
        elif name in _DATA:
            self._add_data(name, value)
        elif name == "url-query":
            self.query += [value[1:]] if value.startswith("+") else self._urlencode(name, value)
        elif name in _FORMS:
            self._add_part(name, value)
        elif name == "user":
            self.user = value
        elif name in _SOCKS_SCHEMES:
            self.options["proxy"] = f"{_SOCKS_SCHEMES[name]}://{value.rpartition('://')[2]}"
        elif name == "insecure":
            self.fields["verify_tls"] = False
        elif name == "cert":
            self.fields["client_cert"], *phrase = re.split(r"(?<!^[A-Za-z]):", value, maxsplit=1)
            if phrase:
                self._leave_out("The passphrase of --cert", "give client_key without one")
        elif name == "aws-sigv4" and (scope := _AWS_SCOPE.fullmatch(value)):
            self.fields |= {"auth": "aws", "aws_region": scope[1], "aws_service": scope[2]}
        elif name == "aws-sigv4":
            self._leave_out("--aws-sigv4", "it lacks the form aws:amz:REGION:SERVICE")
        elif name not in _NO_EFFECT | {"request", "get", "proxy", "proxy-user"}:
            self._leave_out(f"{'-' if len(name) == 1 else '--'}{name}", "no field does that")

    def to_fields(self) -> dict[str, Any]:
        fields = self._url_fields() | self.fields | self._proxy_fields()
        sends_data = "get" not in self.options and not self.options.keys().isdisjoint(_DATA)
        has_body = sends_data or not self.options.keys().isdisjoint(_FORMS)
        usual = "POST" if has_body else "PUT" if "upload-file" in self.options else "GET"
        method = self.options.get("request", usual).upper()
        if method not in FIELDS["method"].kind.choices:
            self._leave_out(f"The method {method[:20]}", "give it to request() instead")
        elif method != "GET":
            fields |= {"method": method} | (self._body_fields() if has_body else {})
        elif has_body:
            self._leave_out("The body", "a GET connection has none. If the API allows it, use POST")
        if self.headers:
            fields["headers"] = dict(self.headers.values())
        return fields

    def _leave_out(self, what: str, why: str) -> None:
        self.notes.append(f"{printable(what)} was left out: {why}.")

    def _add_header(self, line: str) -> None:
        name, colon, value = (part.strip() for part in line.partition(":"))
        if line.startswith("@"):
            self._leave_out("--header @...", "it names a file. Give its lines as headers")
        elif not colon or not re.fullmatch(r"[\w.-]+", name):
            self._leave_out("A --header", "it lacks the form 'Name: value'")
        elif name.lower() in _CONDITIONS:
            self._leave_out(f"The header {name}", "a read would get no rows with it")
        elif name.lower() not in _MANAGED_HEADERS:
            if earlier := self.headers.get(name.lower()):
                value = f"{earlier[1]}{';' if name.lower() == 'cookie' else ','} {value}"
            self.headers[name.lower()] = name, value

    def _add_data(self, name: str, value: str) -> None:
        if name == "data-urlencode":
            self.data += self._urlencode(name, value)
        elif value.startswith("@") and name != "data-raw":
            self._leave_out(f"--{name} @...", _ABOUT_FILES)
        elif name == "json" and self.data:
            self.data[-1] += value
        else:
            self.data.append(value)

    def _urlencode(self, option: str, value: str) -> list[str]:
        if re.match(r"[^=]*@", value) and "=" not in value:
            self._leave_out(f"--{option} ...@...", _ABOUT_FILES)
            return []
        name, _, text = value.partition("=") if "=" in value else ("", "", value)
        return [(f"{name}=" if name else "") + quote(text, safe="\x00")]

    def _add_part(self, option: str, value: str) -> None:
        name, _, text = value.partition("=")
        if option == "form":
            if text.startswith(("@", "<")) and not re.fullmatch(r"<[\w -]+>", text):
                self._leave_out(f"The file in --form {name}", "give files to write() or request()")
                return
            quoted = re.match(r'"((?:[^"\\]|\\.)*)"(?=;|$)', text, re.S)
            if extra := re.search(r";\s*(type|filename|headers|encoder)=", text):
                self._leave_out(f"The {extra[1]} of --form {name}", "a part is sent as plain text")
                text = text[: extra.start()]
            text = re.sub(r'\\(["\\])', r"\1", quoted[1]) if quoted else text
        self.parts.append((name, text))

    def _url_fields(self) -> dict[str, Any]:
        if not self.urls:
            raise ConfigError("The curl line has no URL.")
        full = [word for word in self.urls if re.match("https?://", word, re.I)]
        url = (full or self.urls)[0]
        if len(self.urls) > 1:
            self._leave_out("A second URL or a stray word", "a connection has one URL")
        if "://" not in url.partition("?")[0] and not VARIABLE.match(url):
            # curl would take http, which would send the credentials in the clear.
            local = re.match(r"(localhost|127\.[\d.]+|\[::1\])(?![\w.-])", url)
            url = f"{'http' if local else 'https'}://{url}"
        if within := re.match(r"(\w+://)([^/?#]*)@(.*)", url, re.S):
            self.user, url = self.user or unquote(within[2]), within[1] + within[3]
        if variable := VARIABLE.search(re.sub(r"(?s)(?<=[^:/])[/?].*", "", url)):
            raise ConfigError(
                f"The curl line takes its server from ${variable[1] or '(...)'}.",
                hint="Write the server's name in that place.",
            )
        fields = split_url(url)
        query = "&".join([*self.query, *(self.data if "get" in self.options else [])])
        if params := params_of(url.strip().partition("#")[0]) + params_of(f"?{query}"):
            fields["query_params"] = plain_pairs(params)
        return fields

    def _proxy_fields(self) -> dict[str, str]:
        scheme, _, server = self.options.get("proxy", "").rpartition("://")
        if not server or scheme not in ("", *PROXY_SCHEMES):
            for option in filter(self.options.get, ("proxy", "proxy-user")):
                self._leave_out(f"--{option}", f"proxy takes a URL with {listed(PROXY_SCHEMES)}")
            return {}
        if user := self.options.get("proxy-user"):
            escaped = quote(user, safe=":\x00")
            server = f"{escaped}@{server.rpartition('@')[2]}"
        port = "" if re.search(r":\d+/?$", server) or scheme == "https" else ":1080"
        return {"proxy": f"{scheme or 'http'}://{server.rstrip('/')}{port}"}

    def _body_fields(self) -> dict[str, Any]:
        content_type = self.headers.get("content-type", ("", ""))[1].lower()
        if not self.options.keys().isdisjoint(_FORMS):
            # The header must name the boundary that is really used.
            self.headers.pop("content-type", None)
            return {"request_format": "multipart", "body": plain_pairs(tuple(self.parts)) or None}
        text = "&".join(self.data)
        implied_type = "json" if "json" in self.options else ""
        request_format = _format_of(content_type or implied_type, text)
        body = plain_pairs(params_of(f"?{text}")) if request_format == "form" else text
        if request_format == "json" and text and not _is_json(text):
            self.notes.append("The body isn't JSON as it stands. Fix it before it is sent.")
        chosen = {"body": body, "request_format": request_format != "json" and request_format}
        return {name: value for name, value in chosen.items() if value}


def _format_of(content_type: str, text: str) -> str:
    if not content_type:
        # Docs often leave Content-Type out, for a server that doesn't look at it.
        return {"{": "json", "[": "json", "<": "xml"}.get(text.lstrip()[:1], "form")
    if "x-www-form-urlencoded" in content_type:
        return "json" if text.lstrip()[:1] in ("{", "[") else "form"
    if re.search("ndjson|jsonl|json-seq", content_type):
        return "jsonl"
    # A csv body is sent as it is written, under the line's own Content-Type.
    return next((name for name in ("json", "xml") if name in content_type), "csv")


def _is_json(text: str) -> bool:
    try:
        json_template(VARIABLE.sub("{{name}}", text))
    except ConfigError:
        return False
    return True
