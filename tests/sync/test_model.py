"""Random changes of an API, synced with random mixes of arguments, against a plain model."""

import os
import random
from decimal import Decimal

import pytest

SEEDS = range(*map(int, os.environ.get("MODEL_SEEDS", "6").split(":")))
SHOPS = (1, 2, 3)


class Feed:
    """`rows` is the truth, by shop and id. `events` is what a read from a watermark gets."""

    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        names = "children tombstones incremental partial loaded_at composite text_key snake drift"
        self.has = {name for name in names.split() if chance.random() < 0.5}
        self.missing = chance.choice(["keep", "delete", "flag"])
        self.by = chance.choice([None, "for_each", "parent"])
        self.only_changed = self.by == "parent" and chance.random() < 0.4
        if self.missing == "keep" and not self.sends_changes:
            self.has.add("tombstones")
        self.shops = dict.fromkeys(SHOPS if self.by else [1], 0)
        self.rows, self.events, self.clock = {}, [], 0

    @property
    def sends_changes(self):
        return self.has >= {"incremental", "tombstones"}

    @property
    def shop_column(self):
        if self.by == "parent":
            return "_parent_shop"
        return "parent__shop" if "snake" in self.has else "parent.shop"

    def arguments(self, is_full):
        has = self.has
        own = {"primary_key": ["id", "part"] if "composite" in has else ["id"]}
        own |= {"missing": self.missing, "partial_rows": "partial" in has}
        own |= {"loaded_at": "loaded_at" in has}
        own |= {"children": ["lines"]} if "children" in has else {}
        own |= {"deleted_field": "gone"} if "tombstones" in has else {}
        own |= {"column_names": "snake"} if "snake" in has else {}
        own |= {"max_delete": 1} if self.missing != "keep" else {}
        if "incremental" in has:
            own |= {"incremental_field": "at", "incremental_param": "since"}
            if self.missing != "keep":
                own["full_read_every"] = 0 if is_full else "7d"
        if self.by == "for_each":
            own["primary_key"].append(self.shop_column)
            own["for_each"] = [{"shop": shop} for shop in SHOPS]
        elif self.by:
            own |= {"parent": "shops", "parents": "changed" if self.only_changed else "all"}
        return own

    def key(self, number):
        if "composite" in self.has:
            return {"id": self.spelled(number // 2), "part": number % 2}
        return {"id": self.spelled(number)}

    def spelled(self, number):
        return "1." + "1".ljust(number + 1, "0") if "text_key" in self.has else number

    def fields(self, run):
        chance = self.random
        amounts = [None, 1, 2, 2.5, "many"][: 3 + run * ("drift" in self.has)]
        fields = {
            "netAmount": chance.choice(amounts),
            "note": chance.choice([None, "a", "b"]),
            "lines": [{"n": chance.choice(amounts[1:])} for _ in range(chance.randrange(3))],
        }
        return {name: value for name, value in fields.items() if chance.random() < 0.6}

    def change(self, run):
        chance = self.random
        if self.by == "parent" and run and chance.random() < 0.5:
            # A shop that is hidden keeps its rows, and may come back with them.
            shop = chance.choice(SHOPS[1:])
            if self.shops.pop(shop, None) is None:
                self.shops[shop] = 0
        for _ in range(chance.randrange(12) if run else 8):
            shop, number = chance.choice(list(self.shops)), chance.randrange(4)
            self.clock = self.shops[shop] = self.clock + 1
            head, old = self.key(number) | {"at": self.clock}, self.rows.get((shop, number))
            if old and chance.random() < 0.4:
                del self.rows[shop, number]
                self.events.append((shop, head | {"gone": True}))
            else:
                record = head | self.fields(run)
                self.rows[shop, number] = (old if old and "partial" in self.has else {}) | record
                self.events.append((shop, record))

    def __call__(self, call):
        if call.path == "/shops":
            return [{"shop": shop, "version": version} for shop, version in self.shops.items()]
        shop = int(call.path[1:])
        if "tombstones" in self.has and (self.missing == "keep" or "since" in call.params):
            since = call.integer("since", 0)
            return [event for of, event in self.events if of == shop and event["at"] >= since]
        rows = [row for (of, _), row in self.rows.items() if of == shop]
        rows = [row for row in rows if row["at"] >= call.integer("since", 0)]
        # An absent field would keep the value that it had before the row was made anew.
        return [{"netAmount": None, "note": None, "lines": []} | row for row in rows]


def plain(value):
    """The same for a number in any type of column."""
    is_number = value is not None and str(value).replace(".", "").isdigit()
    return str(Decimal(str(value)).normalize() if is_number else value)


def found(target, table, key, names):
    if table not in target.tables():
        return []
    columns = target.table(table)
    nulls = [None] * len(next(iter(columns.values())))
    cells = [map(str, columns[name]) for name in key]
    cells += [map(plain, columns.get(name, nulls)) for name in names]
    rows = zip(zip(*cells, strict=True), columns.get("_deleted_at", nulls), strict=True)
    return sorted((row, flag is None) for row, flag in rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tables_follow_the_api(serve, target, seed):
    feed = Feed(f"{target.engine}{seed}")
    connection = serve(feed).connection(pagination="none")
    items = connection.replace(resource_path="/{{shop}}" if feed.by else "/1")
    own = [*feed.key(0)]
    key = [*own, feed.shop_column] if feed.by else own
    names = ["net_amount" if "snake" in feed.has else "netAmount", "note", "at"]
    for run in range(4):
        feed.change(run)
        if feed.by == "parent":
            shops = connection.replace(resource_path="/shops")
            shops.sync(target.url, table="shops", primary_key="shop", mode="replace")
        is_full = not feed.sends_changes or feed.random.random() < 0.3
        items.sync(target.url, table="items", **feed.arguments(is_full))
        rows, lines = [], []
        for (shop, _), row in feed.rows.items():
            if shop in feed.shops:
                head = (*(str(row[name]) for name in own), *[str(shop)] * bool(feed.by))
                rows.append((*head, *(plain(row.get(n)) for n in ("netAmount", "note", "at"))))
                for index, line in enumerate(row.get("lines", [])):
                    lines.append((*head, str(index), plain(line["n"])))
        said = run, feed.by, feed.missing, feed.only_changed, sorted(feed.has)
        stored = found(target, "items", key, names)
        assert [row for row, is_live in stored if is_live] == sorted(rows), said
        if "children" in feed.has:
            flagged = {row[: len(key)] for row, is_live in stored if not is_live}
            child_key = [*(f"_parent_{name}" for name in key), "_index"]
            kept = (row for row, _ in found(target, "items__lines", child_key, ["n"]))
            assert [row for row in kept if row[: len(key)] not in flagged] == sorted(lines), said
