"""A file or a value that can't be read says what happened, and apart from that, what to do."""

import openpyxl
import pytest

from rest_connector import ParseError
from rest_connector.config import ResponseFields
from rest_connector.files.read import rows_from_file


def error_of(path):
    with pytest.raises(ParseError) as raised:
        rows_from_file(path, ResponseFields())
    assert str(raised.value).startswith(f"{path} can't be read: {raised.value.detail}")
    return raised.value


@pytest.mark.parametrize(
    ("text", "kind", "hint"),
    [
        ("name,n\na,1\nb,2\nTotal,3\n", "csv_skip_footer", "Set csv_skip_footer=1 to drop it"),
        ("name;n\na;1.250\nb;2.500\n", "decimal", 'Set decimal="point" or decimal="comma"'),
    ],
)
def test_a_choice_that_is_the_users_has_a_hint_and_no_suggestion(tmp_path, text, kind, hint):
    (path := tmp_path / "rows.csv").write_text(text)
    error = error_of(path)
    assert (error.kind, error.suggested) == (kind, {})
    assert error.hint.startswith(hint)


def test_a_footnote_suggests_the_rows_to_skip(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["name", "n"], ["a", 1], ["b", 2], [], ["Counted in March"]):
        workbook.active.append(row)
    workbook.save(path := tmp_path / "rows.xlsx")
    rows = rows_from_file(path, ResponseFields(**error_of(path).suggested))
    assert rows.to_dict("list") == {"name": ["a", "b"], "n": [1, 2]}


def test_a_value_that_is_not_of_its_dtype_stays_out_of_the_hint(serve):
    connection = serve([{"n": "1e3"}, {"n": "2.0"}, {"n": "2.5"}, {"n": "4"}]).connection()
    with pytest.raises(ParseError) as raised:
        connection.read(dtypes={"n": "integer"})
    error = raised.value
    assert error.detail == "Column n has '2.5' in row 3, which is no integer."
    assert (error.kind, error.hint) == ("dtypes", "It must be whole, and fit 64 bits.")
