"""Runs the code of docs/recipes.md, with every server's URL replaced by an imitation's."""

import re
from pathlib import Path

import pytest

from tests.loopback import columns
from tests.recipes import imitations
from tests.recipes.imitations import NUMBERS, PAGES_SEEN, SECRET

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text("utf-8")
CODE = {
    section.partition("\n")[0]: "".join(re.findall(r"```python\n(.*?)```", section, re.S))
    for section in PAGE.split("\n## ")
}
IMPORTS = CODE.pop("# Recipes")
COUNT = len(NUMBERS)

RECIPES = {
    "GitHub": (imitations.github, {"number": list(NUMBERS), "user.login": ["a"] * COUNT}),
    "Stripe": (imitations.stripe, {"id": [f"cus_{n}" for n in NUMBERS]}),
    "Jira": (
        imitations.jira,
        {"key": [f"OPS-{n}" for n in NUMBERS], "fields.status.name": ["Open"] * COUNT},
    ),
    "Salesforce": (imitations.salesforce, {"Id": [f"001{n}" for n in NUMBERS]}),
    "Salesforce Bulk query": (
        imitations.SalesforceBulk(),
        {"Id": [f"001R{n}" for n in NUMBERS], "Name": ["A, Inc."] * COUNT},
    ),
    "Microsoft Graph": (imitations.graph, {"id": [f"u-{n}" for n in NUMBERS]}),
    "Elasticsearch": (
        imitations.elasticsearch,
        {"_id": [f"o{n}" for n in NUMBERS], "_source.order_id": list(NUMBERS)},
    ),
    "Google Analytics by day": (
        imitations.analytics,
        {
            "day": [day for day, count in PAGES_SEEN.items() for _ in range(count)],
            "views": [n for count in PAGES_SEEN.values() for n in range(count)],
        },
    ),
    "GraphQL": (imitations.graphql, {"number": list(NUMBERS)}),
    "SOAP": (imitations.soap, {"Number": list(NUMBERS)}),
    "ECB rates": (
        imitations.ecb,
        {
            "day": ["2025-03-04"] * 2 + ["2025-03-03"] * 2,
            "currency": ["USD", "JPY"] * 2,
            "rate": [1.25, 160.5] * 2,
        },
    ),
}


@pytest.mark.parametrize("name", CODE)
def test_recipe(serve, monkeypatch, name):
    script, expected = RECIPES[name]
    code = re.sub(r"https://[\w.-]+", serve(script).url, IMPORTS + CODE[name])
    for variable in re.findall(r'secret_env="(\w+)"', code):
        monkeypatch.setenv(variable, SECRET)
    exec(code, variables := {})
    found = columns(variables["frame"])
    assert {column: found[column] for column in expected} == expected
    report = variables["connection"].test()
    assert {check.status for check in report.checks} == {"ok", "skipped"}, report


def test_every_recipe_is_on_the_page():
    assert list(CODE) == list(RECIPES)
