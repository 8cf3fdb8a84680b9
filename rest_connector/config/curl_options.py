"""curl's options: how each is spelled, and whether it takes a value."""

import re
from collections.abc import Iterator

from rest_connector.errors import ConfigError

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
NO_EFFECT = frozenset(_CHANGE_NOTHING.split())


def options_in(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option's long name and its value. An address comes as the option `url`."""
    rest = iter(words)

    def value_for(name: str) -> str:
        if (value := next(rest, None)) is None:
            raise ConfigError(f"The curl line ends where --{name} needs a value.")
        return value

    for word in rest:
        if word == "--":
            yield from (("url", address) for address in rest)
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
