"""No edit of connections.toml loses a comment or moves a connection."""

import itertools
import json
import random
import re
import tomllib

import pytest

from rest_connector import Connection
from rest_connector.saved import connections as saved

NAMES = ["alpha", "beta two", "gamma"]
WORDS = ["NA", "-", "a#b", "]", 'say "x"', "none, really"]


class Writer:
    """Writes a file as people do. A comment reads `<owner n>`, and `<kept n>` has no owner."""

    def __init__(self, chance):
        self.chance, self.numbers = chance, itertools.count()

    def comment(self, owner):
        return f"# <{owner} {next(self.numbers)}>" + self.chance.choice(["", " it's", ' "a, ]'])

    def beside(self, owner):
        return self.chance.choice(["", f"  {self.comment(owner)}"])

    def line(self, owner, text):
        above = self.chance.choice(["", f"{self.comment(owner)}\n"])
        return f"{above}{self.chance.choice(['', '  '])}{text}{self.beside(owner)}\n"

    def words(self, owner):
        words = list(map(json.dumps, self.chance.sample(WORDS, 3)))
        if self.chance.random() < 0.2:
            return f"[{', '.join(words)}]"
        ends = [self.chance.choice([",", f" {self.comment(owner)}\n,"]) for _ in words[1:]]
        ends.append(self.chance.choice(["", ","]))
        lines = [self.line(owner, word + end) for word, end in zip(words, ends, strict=True)]
        return f"[{self.beside(owner)}\n{''.join(lines)}]"

    def neighbour(self):
        retired = f"# [connections.old] {self.comment('kept')}\n# x = 1 {self.comment('kept')}\n"
        return self.chance.choice(["", "\n", retired, f"\n{self.comment('kept')}\n\n"])

    def connection(self, name, layout):
        key = self.chance.choice([f'"{name}"', f"'{name}'"] if " " in name else [name])
        pairs = [
            'base_url = "https://a.example"',
            f"null_values = {self.words(name)}",
            'method = "POST"',
            "body = '''\n# no comment\n[connections.nor_a_table]\n'''",
            'rate_limit = "10/s"',
        ]
        headers = ['X-A = "1"', '"X-B" = "#2"']
        style = self.chance.choice(["inline", "dotted", "table"][: 3 if layout == "tables" else 2])
        pairs += {
            "inline": [f"headers = {{ {', '.join(headers)} }}"],
            "dotted": [f"headers.{pair}" for pair in headers],
            "table": [],
        }[style]
        self.chance.shuffle(pairs)
        if layout == "inline":
            lines = [f"{key} = {{ {', '.join(pairs)} }}"]
        elif layout == "dotted":
            lines = [f"{key}.{pair}" for pair in pairs]
        else:
            lines = [f"[connections.{key}]", *pairs]
        later = [f"[ connections . {key}.headers ]", *headers] if style == "table" else []
        return ["".join(self.line(name, text) for text in part) for part in (lines, later)]

    def file(self):
        layout = self.chance.choice(["tables", "tables", "inline", "dotted"])
        parts = [self.connection(name, layout) for name in NAMES]
        if self.chance.random() < 0.3:
            parts = zip(*parts, strict=True)  # The sub-tables stand apart, at the end.
        text = f"{self.comment('kept')}\nformat_version = 1\n"
        text += "" if layout == "tables" else "[connections]\n"
        text += "".join(self.neighbour() + part for pair in parts for part in pair if part)
        text += self.neighbour()
        text = self.chance.choice([text, text.rstrip("\n"), f"\ufeff{text}"])
        return text.replace("\n", self.chance.choice(["\n", "\r\n"]))


def comments(text):
    return sorted(re.findall(r"# <[\w ]+>", text))


def order(text):
    return list(tomllib.loads(text.removeprefix("\ufeff"))["connections"])


def changes(chance):
    headers = chance.sample(["X-A", "X-B", "X-C"], chance.randint(0, 3))
    choices = {
        "null_values": chance.sample(WORDS, chance.randint(1, 5))
        if chance.random() < 0.8
        else None,
        "headers": {name: chance.choice("12") for name in headers} or None,
        "body": chance.choice([None, "a\n# b", {"a": None}]),
        "rate_limit": chance.choice([None, "5/s"]),
        "timeout": 7,
    }
    return dict(chance.sample(list(choices.items()), chance.randint(1, 5)))


@pytest.mark.parametrize("seed", range(8))
def test_no_edit_loses_a_comment_or_moves_a_connection(home, seed):
    chance = random.Random(seed)

    def after(action, *arguments):
        home.file.write_bytes(before.encode())
        action(*arguments)
        text = home.file.read_bytes().decode()
        assert text.count("\r\n") == (text.count("\n") if "\r" in before else 0)
        return text

    for _ in range(6):
        before, name = Writer(chance).file(), chance.choice(NAMES)

        assert after(saved.edit, name, {}) == before
        loaded = Connection.load(name)
        assert after(loaded.save, name) == before

        renamed = re.sub(rf"(?<!<)(['\"]?){name}\1", "delta", before)
        assert after(saved.rename, name, "delta") == renamed

        text = after(saved.duplicate, name, "delta")
        assert text.startswith(before)
        assert Connection.load("delta") == loaded

        changed = loaded.replace(**changes(chance))
        text = after(changed.save, name)
        assert (comments(text), order(text)) == (comments(before), NAMES)
        assert Connection.load(name) == changed
        assert list(Connection.load(name).headers or {}) == list(changed.headers or {})

        text = after(saved.remove, name)
        assert order(text) == [other for other in NAMES if other != name]
        others = [[c for c in comments(t) if name not in c] for t in (text, before)]
        assert others[0] == others[1]
        remaining = iter(before.splitlines())
        assert all(line in remaining for line in text.splitlines())


def test_the_elements_of_a_changed_list_keep_their_comments(home):
    start = 'format_version = 1\n[connections.a]\nbase_url = "https://a.example"\nnull_values = [\n'
    home.file.write_text(f'{start}  "NA",  # R\n  "-",  # Excel\n  "?"  # Weka\n]\n')
    saved.edit("a", {"null_values": ["NA", "?", "nil"]})
    assert home.text == f'{start}  "NA",  # R\n  # Excel\n  "?",  # Weka\n  "nil",\n]\n'


def test_a_default_and_a_body_stay_as_they_were_typed(home):
    text = (
        'format_version = 1\n[connections.a]\nbase_url = "https://a.example"\nmethod = "POST"\n'
        'verify_tls = true  # always\ntimeout = 3\n[connections.a.body]\nq = "boots"  # why\n'
    )
    home.file.write_text(text)
    saved.edit("a", {"timeout": 4})
    assert home.text == text.replace("= 3", "= 4")


def test_connections_in_one_inline_table(home):
    start = 'format_version = 1\nconnections = { a = { base_url = "https://a.example" }'
    home.file.write_text(f"{start} }}  # all\n")
    saved.duplicate("a", "b")
    saved.remove("a")
    saved.rename("b", "a")
    assert saved.names() == ["a"]
    assert home.text.endswith("}  # all\n")
