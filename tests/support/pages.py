"""Reading a report page without a browser, and a table to make one of."""

import datetime
import html
import json
import re

import numpy as np
import polars as pl

NASTY = [
    "</script><script>window.ran = 1</script>",
    "<!--<script>",
    "{{ 7 * 7 }} {% raw %}",
    "\"'><img src=x onerror='window.ran = 1'>",
    "__proto__",
    "W" * 300,
    "שלום (1)",
]


def data_of(page):
    """What a map's script is given."""
    return json.loads(re.search(r'id="map-data">(.*?)</script>', page, re.S)[1])


def layer(data, name):
    return next(column for column in data["columns"] if column["name"] == name)


def means(column):
    return (column["base"] + np.array(column["steps"], float)) * 10.0 ** column["power"]


def text_of(page):
    bare = re.sub(r"<(script|style)\b.*?</\1>|</?(bdi|b|strong)>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", bare)).split())


def table_in(page, name):
    """The rows of the first table from the element of this id on."""
    table = re.search(rf'id="{name}".*?</thead>(.*?)</table>', page, re.S)[1]
    return [
        [text_of(cell) for cell in re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.S)]
        for row in table.split("</tr>")[:-1]
    ]


def customers(rows=400, seed=0):
    """Three groups, which `age`, `spend` and `plan` tell apart."""
    random = np.random.default_rng(seed)
    group = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    days = 400 * group + random.integers(0, 50, rows)
    return pl.DataFrame(
        {
            "customer_id": 7_340_000 + random.permutation(rows),
            "age": (25 + 20 * group + random.normal(0, 3, rows)).round(1),
            "spend": (np.array([100, 900, 400])[group] + random.normal(0, 40, rows)).round(2),
            "plan": np.array(["basic", "gold", "silver"])[group],
            "joined": [datetime.date(2020, 1, 1) + datetime.timedelta(int(d)) for d in days],
            "left": random.random(rows) < 0.1 + 0.3 * group,
            "score": np.where(random.random(rows) < 0.3, np.nan, random.normal(group, 1).round(3)),
            "remark": [f"private remark {number}" for number in range(rows)],
        }
    ).fill_nan(None)
