"""curl lines as docs and browsers give them."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector import ConfigError, Connection
from rest_connector.config.curl import from_curl
from rest_connector.config.shell_words import split_words

URL = "https://a.example"
JSON = {"Content-Type": "application/json"}
POST = {"method": "POST"}
FORM = POST | {"request_format": "form"}


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ('-sSL \\\n  -H "Authorization: Bearer $TOKEN" \\  \r\n --compressed',
         {"auth": "bearer", "secret_env": "TOKEN"}),
        ("-H 'Authorization: Bearer ${MY_TOKEN}'", {"auth": "bearer", "secret_env": "MY_TOKEN"}),
        ("""-H 'Authorization: Bearer '"$T"''""", {"auth": "bearer", "secret_env": "T"}),
        ('`\n -H "Authorization: Bearer $env:T"', {"auth": "bearer", "secret_env": "T"}),
        ('^\n -H "X-Api-Key: %MY_KEY%"',
         {"auth": "api_key", "header_name": "X-Api-Key", "secret_env": "MY_KEY"}),
        ("\\ --oauth2-bearer abc1 # a remark", {"auth": "bearer", "secret": "abc1"}),
        ("-H “Authorization: Token abc1”",
         {"auth": "api_key", "header_name": "Authorization", "api_key_prefix": "Token",
          "secret": "abc1"}),
        ('-H "Authorization: Token token=$T"',
         {"headers": {"Authorization": "Token token={{secret}}"}, "secret_env": "T"}),
        ("-u ann:p:w", {"auth": "basic", "username": "ann", "secret": "p:w"}),
        ("-uann@a.example:$PW", {"auth": "basic", "username": "ann@a.example", "secret_env": "PW"}),
        ("-H 'Authorization: Basic YW5uOnB3'",
         {"auth": "basic", "username": "ann", "secret": "pw"}),
        ("-G -d limit=3 --data-urlencode 'q=a&b c' -d api_key=k1",
         {"auth": "api_key", "api_key_param": "api_key", "secret": "k1",
          "query_params": {"limit": "3", "q": "a&b c"}}),
        ("-d a=1+2 -d 'b[]=x' -d 'b[]=y'",
         FORM | {"body": [["a", "1 2"], ["b[]", "x"], ["b[]", "y"]]}),
        ("-d token=$API_TOKEN",
         FORM | {"body": {"token": "{{secret}}"}, "secret_env": "API_TOKEN"}),
        ("""-XPUT -H 'Content-Type: application/json' -d '{"q": "query($n: Int)"}'""",
         {"method": "PUT", "headers": JSON, "body": '{"q": "query($n: Int)"}'}),
        ('--json "{\\"a\\": \\"\\$5\\"}"', POST | {"body": '{"a": "$5"}'}),
        (r"""--data-raw $'{"a":"it\'s \u00e9\ud83d\ude00\xc3\xa9"}'""",
         POST | {"body": '{"a":"it\'s é😀é"}'}),
        ("--request=post --data '<a/>'", POST | {"request_format": "xml", "body": "<a/>"}),
        ("""-F a=1 --form 'b="x;y"' -H 'Content-Type: multipart/form-data'""",
         POST | {"request_format": "multipart", "body": {"a": "1", "b": "x;y"}}),
        ("-x socks5h://proxy.example", {"proxy": "socks5h://proxy.example:1080"}),
        ("--socks4 proxy.example:9", {"proxy": "socks4://proxy.example:9"}),
        ("--socks5 proxy.example -U a:b", {"proxy": "socks5://a:b@proxy.example:1080"}),
        ("--socks5-hostname proxy.example:9", {"proxy": "socks5h://proxy.example:9"}),
        ("-X DELETE", {"method": "DELETE"}),
        ("-k -m 5 --retry 2 -A me/1 -b a=1 -b b=2 -H 'Accept-Encoding: br' -H 'Accept:'",
         {"verify_tls": False, "timeout": "5", "max_retries": "2",
          "headers": {"User-Agent": "me/1", "Cookie": "a=1; b=2", "Accept": ""}}),
        ("--cacert ca.pem -E c.pem --key k.pem -x proxy.example:3128 -U 'a:p@w'",
         {"ca_bundle": "ca.pem", "client_cert": "c.pem", "client_key": "k.pem",
          "proxy": "http://a:p%40w@proxy.example:3128"}),
    ],
)  # fmt: skip
def test_options_become_fields(options, fields):
    imported = from_curl(f"curl {URL} {options}")
    assert (imported.fields, imported.notes) == ({"base_url": URL} | fields, [])
    Connection(**imported.fields)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ('$ curl.exe --url "https://a.example/v1/users?$top=5&$select=id"',
         {"resource_path": "/v1/users", "query_params": {"$top": "5", "$select": "id"}}),
        ("curl a.example?a=%C3%A9%20%E2%82%AC&b", {"query_params": [["a", "é €"], "b"]}),
        ("curl https://ann:p%40w@a.example", {"auth": "basic", "username": "ann", "secret": "p@w"}),
        ('curl ^"https://a.example?a=1^&b=^%^24^" ^\n  --data-raw ^"^{^\\^"a^\\^":^\\^"$b^\\^"^}^"',
         POST | {"query_params": {"a": "1", "b": "$"}, "body": '{"a":"$b"}'}),
    ],
)  # fmt: skip
def test_urls(line, fields):
    assert from_curl(line).fields == {"base_url": URL} | fields


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--digest", "--digest"),
        ("--aws-sigv4 private-value", "--aws-sigv4"),
        ("-o private-value", "--output"),
        ("--not-invented-yet private-value", "--not-invented-yet"),
        ("-I", "--head"),
        ("-X PURGE", "PURGE"),
        ("-d @private-value", "--data @"),
        ("-H @private-value", "--header @"),
        ("-b private-value", "--cookie"),
        ("-K private-value", "--config"),
        ("-F doc=@private-value", "--form doc"),
        ("-X GET -d private-value", "body"),
        ("-E c.pem:private-value", "passphrase"),
        ("-x gopher://private-value", "--proxy"),
        ("-H 'If-None-Match: private-value'", "If-None-Match"),
        ("-H 'Authorization: Bearer <YOUR-TOKEN>'", "stand-in"),
        ("-H 'X-Api-Key: YOUR_API_KEY'", "stand-in"),
        ('-H "Authorization: Bearer $(touch private-value)"', "from a command"),
        ("-u $EMAIL:$TOKEN", "$EMAIL"),
        ('-H "X-Org: $ORG"', "{{ORG}}"),
        ("-H 'X-Org: {{org}}'", "{{org}}"),
        ("| touch private-value", "follows |"),
        ("; touch private-value", "follows ;"),
    ],
)
def test_what_is_not_carried_over_is_named(home, options, named):
    imported = from_curl(f"curl {URL} {options}")
    assert named in " ".join(imported.notes)
    assert "private-value" not in str([imported.fields, imported.notes])
    assert [path.name for path in home.project.iterdir()] == ["connections.toml"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("wget https://a.example", "word curl"),
        ("curl -s", "no URL"),
        ("curl https://a.example -H", "--header needs"),
        ("curl 'https://a.example", "quote"),
        ("curl https://$SHOP.a.example/x", r"\$SHOP"),
        ("curl $BASE/x", r"\$BASE"),
        ("curl ftp://a.example", "https://"),
    ],
)
def test_refusals(line, cause):
    with pytest.raises(ConfigError, match=cause):
        from_curl(line)


@given(st.lists(st.text(st.characters(exclude_characters="\x00\r^%"))))
def test_quoted_words_are_read_as_a_shell_reads_them(words):
    assert split_words(shlex.join(words)) == (words, None)


@given(
    st.lists(st.sampled_from([*"'\"\\$`{}()@:=;&?/ \na", " -d", " -u", " -H", " -F", " -x", " -G"]))
)
def test_any_line_gives_fields_or_a_refusal(pieces):
    try:
        fields = from_curl(f"curl {URL} {''.join(pieces)}").fields
    except ConfigError:
        return
    assert "\\x00" not in repr(fields)
