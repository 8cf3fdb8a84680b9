"""Encodings that are declared as browsers read them, and guesses that stay guesses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector import ParseError
from rest_connector.formats import encoding
from tests.loopback import CSV, XML, Reply

NORDIC = "name,town\nSøren Kjær,Århus\nZoë Brontë,Besançon\n"
# A stray byte, a cut character, a surrogate, an overlong form, and one past the last character.
NOT_UTF8 = [b"\x80", b"\xf0\x9f\x98", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80"]


def hint_for(connection):
    with pytest.raises(ParseError) as caught:
        connection.read()
    assert caught.value.suggested == {}
    return caught.value.hint


@pytest.mark.parametrize("label", ["ISO-8859-1", "latin1", "l1", "windows-1252"])
def test_latin_1_is_read_as_windows_1252(serve, label):
    text, expected = b"\x80\x93\xe9\x81\x8d\x8f\x90\x9d", "€“é\x81\x8d\x8f\x90\x9d"
    labelled = serve(Reply(b"a,b\n1," + text + b"\n", f"{CSV}; charset={label}")).connection()
    assert labelled.read()["b"].tolist() == [expected]
    assert labelled.request().text == f"a,b\n1,{expected}\n"
    start = f'<?xml version="1.0" encoding="{label}"?>'.encode()
    declared = serve(Reply(start + b"<r><o><b>" + text + b"</b></o></r>", XML))
    assert declared.connection(records_path="./o").read()["b"].tolist() == [expected]


def test_windows_1252_comes_first_and_each_candidate_has_a_word(serve):
    hint = hint_for(serve(Reply(NORDIC.encode("cp1252"), CSV)).connection())
    guesses = hint.split('response_encoding="')[1:]
    assert guesses[0].startswith('windows-1252" (reads "')
    assert guesses[0].split('"')[2] in NORDIC
    assert len(guesses) > 1 and all("(reads " in guess for guess in guesses)


def test_windows_1252_is_left_out_if_it_does_not_decode(serve):
    body = ("a,b\n" + "1,東京都、大阪府の天気は晴れです。\n" * 5).encode("shift_jis")
    hint = hint_for(serve(Reply(body, CSV)).connection())
    assert "1252" not in hint and "東京都" in hint


def test_a_test_reports_the_guesses_and_suggests_none(serve):
    report = serve(Reply(NORDIC.encode("cp1252"), CSV)).connection().test()
    [failed] = [check for check in report.checks if check.status == "failed"]
    assert failed.name == "format" and 'windows-1252" (reads' in failed.hint
    assert report.suggested == {}


def test_no_reading_of_a_secret_is_in_the_hint(serve):
    api = serve(Reply("user,note\nann,Grünkohl-77\n".encode("cp1252"), CSV))
    connection = api.connection(auth="basic", username="ann", secret="Grünkohl-77")
    hints = hint_for(connection) + "".join(check.hint or "" for check in connection.test().checks)
    assert "windows-1252" in hints and "nkohl" not in hints


@given(st.text("aé€😀", min_size=1), st.sampled_from([b"", *NOT_UTF8]), st.text("aé€😀"))
def test_utf8_is_checked_wherever_a_block_ends(serve, monkeypatch, before, fault, after):
    monkeypatch.setattr(encoding, "_CHECKED_AT_ONCE", 5)
    connection = serve(
        Reply(b"a,b\n1," + before.encode() + fault + after.encode(), CSV)
    ).connection()
    if fault:
        with pytest.raises(ParseError, match="Line 2 isn't valid utf-8"):
            connection.read()
    else:
        assert connection.read()["b"].tolist() == [before + after]
