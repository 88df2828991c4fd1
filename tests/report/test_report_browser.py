"""The page as people use it. Every test also fails on a console error or a request."""

import os
import shutil

import numpy as np
import polars as pl
import pytest
from pages import NASTY, customers

import classicnets

TABLE = customers()
INPUTS = TABLE.select("age", "spend", "plan")
SOM = classicnets.SOM((8, 10), n_clusters=3).fit(INPUTS)
UNITS = SOM.predict(INPUTS)
FULLEST = int(np.bincount(UNITS).argmax())
DARKEST, BRIGHTEST = "rgb(68, 1, 84)", "rgb(253, 231, 37)"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        stop("The report's browser tests did not run: install chromium.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context()


@pytest.fixture
def opened(browser, tmp_path):
    tab, faults, path = browser.new_page(), [], tmp_path / "page.html"
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error.message))
    tab.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))

    def open_(report, width=1280):
        path.write_bytes(report.encode() if isinstance(report, str) else bytes(report))
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(path.as_uri())
        return tab

    yield open_
    tab.close()
    assert faults == []


def fills(tab):
    return tab.eval_on_selector_all(
        "#map-cells path", "all => all.map(c => getComputedStyle(c).fill)"
    )


def colour_by(tab, name, view=None):
    tab.get_by_label("Colour by").select_option(label=name)
    if view:
        tab.locator("#map-view").select_option(label=view)
    return np.array(fills(tab))


def click_cell(tab, unit):
    box = tab.locator(f"[data-unit='{unit}']").bounding_box()
    # Off its centre, where a cluster's number may stand.
    tab.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 5)


def by_unit(value):
    return (
        TABLE.group_by(pl.Series("unit", UNITS)).agg(value=value).drop_nulls().sort("value", "unit")
    )


def overflows(tab):
    return tab.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_any_column_colours_the_map_in_its_own_units(opened):
    tab = opened(classicnets.report(SOM, TABLE))
    is_empty = SOM.hits(INPUTS).ravel() == 0
    pairs = set(zip(np.array(fills(tab))[~is_empty], SOM.clusters_[~is_empty], strict=True))
    assert len(pairs) == len({fill for fill, _ in pairs}) == 3

    for name in ("spend", "score", "joined"):
        colours, ranked = colour_by(tab, name), by_unit(pl.col(name).to_physical().mean())
        assert (colours[ranked["unit"][0]], colours[ranked["unit"][-1]]) == (DARKEST, BRIGHTEST)
        assert is_empty.any() and ((colours == "none") == is_empty).all()
    assert tab.locator(".ticks span").first.inner_text().startswith("2020-01-")

    colour_by(tab, "spend")
    ends = [float(text) for text in tab.locator(".ticks span").all_inner_texts()[::2]]
    assert ends == pytest.approx(by_unit(pl.col("spend").mean())["value"][[0, -1]], abs=5)
    assert colour_by(tab, "Rows in the cell")[FULLEST] == BRIGHTEST
    colours = colour_by(tab, "plan", "Share: gold")
    assert set(np.flatnonzero(colours == BRIGHTEST)) == set(UNITS[TABLE["plan"] == "gold"])
    colour_by(tab, "left", "Commonest")
    assert set(tab.locator("#map-legend bdi").all_inner_texts()) == {"true", "false"}
    colour_by(tab, "Distance to neighbours (U-matrix)")
    highest = tab.locator(f"[data-unit='{SOM.u_matrix().argmax()}']")
    assert BRIGHTEST in highest.get_attribute("style")


def test_a_rare_category_has_no_invented_hot_spots(opened):
    rare = UNITS == FULLEST
    rare[np.flatnonzero(np.bincount(UNITS).argsort()[-2] == UNITS)[0]] = True
    tab = opened(classicnets.report(SOM, TABLE.with_columns(rare=rare)))
    colours = colour_by(tab, "rare", "Share: true")
    assert np.flatnonzero(colours == BRIGHTEST).tolist() == [FULLEST]
    assert len(set(colours) - {"none"}) == 3


def test_a_click_shows_a_cell_or_a_cluster(opened):
    tab = opened(classicnets.report(SOM, TABLE, rows=4))
    colour_by(tab, "age")
    click_cell(tab, FULLEST)
    own = TABLE.filter(UNITS == FULLEST)
    assert tab.inner_text("#map-title") == f"Cell {divmod(FULLEST, 10)}"
    assert f"{len(own)} rows" in tab.inner_text("#map-summary")
    here, overall = tab.locator("tr.current td").all_inner_texts()
    assert float(here.lstrip("▲▼")) == pytest.approx(own["age"].mean(), abs=0.5)
    assert float(overall) == pytest.approx(TABLE["age"].mean(), abs=0.5)
    shown = tab.locator("#map-rows td:last-child").all_inner_texts()
    assert len(set(shown) & set(own["remark"])) == 4

    tab.locator(".badge[data-cluster='1']").first.click()
    own = TABLE.filter(SOM.predict_cluster(INPUTS) == 1)
    assert tab.inner_text("#map-title") == "Cluster 1"
    assert f"{len(own)} rows" in tab.inner_text("#map-summary")
    shown = tab.locator("#map-rows td:last-child").all_inner_texts()
    assert len(set(shown) & set(own["remark"])) == 4
    tab.get_by_role("button", name="All clusters").click()
    assert "plan is gold: 100%" in tab.inner_text("#map-overview")


def test_it_works_by_keyboard(opened):
    tab = opened(classicnets.report(SOM, TABLE))
    for key in ("Tab", "ArrowDown", "Tab", "Tab"):
        tab.keyboard.press(key)
    assert "rows" in tab.inner_text(".ticks")
    assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    for key in ["ArrowLeft"] * 10 + ["ArrowUp"] * 8 + ["ArrowDown", "ArrowRight", "ArrowRight"]:
        tab.keyboard.press(key)
    assert tab.text_content("#map-spoken").startswith(f"Cell (1, 2) · cluster {SOM.clusters_[12]}")
    for key in ("Escape", "Tab", "Enter"):
        tab.keyboard.press(key)
    assert tab.inner_text("#map-title") == "Cluster 0"
    tab.keyboard.press("Escape")
    assert tab.evaluate("document.activeElement.textContent") == "Cluster 0"


def test_users_text_stays_text_and_fits_a_phone(opened):
    random = np.random.default_rng(0)
    labels = random.choice(NASTY, 300)
    X = pl.DataFrame(
        {name: labels if at < 2 else random.random(300) for at, name in enumerate(NASTY)}
    )
    y = pl.Series(NASTY[0] + "!", np.where(random.random(300) < 0.8, labels, NASTY[0]))
    model = classicnets.SOMClassifier((7, 6), n_clusters=7).fit(X, y)
    tab = opened(classicnets.report(model, X, y), width=360)
    short = {text if len(text) < 80 else f"{text[:40]}…{text[-40:]}" for text in NASTY}
    assert short <= set(tab.locator("#map-layer option").all_text_contents())
    assert short == set(tab.locator("#classes bdi").all_text_contents())
    assert NASTY[0] in tab.title() and NASTY[0] in tab.inner_text("#mistakes")
    colour_by(tab, NASTY[1])
    assert short == set(tab.locator("#map-legend bdi").all_text_contents())
    assert not overflows(tab)
    tab.locator("#map-overview button").first.click()
    assert set(NASTY[:5]) <= set(tab.locator("#map-rows th").all_text_contents())
    assert not overflows(tab)
    assert tab.evaluate("[window.ran, document.images.length, document.scripts.length]") == [
        None,
        0,
        2,
    ]


@pytest.mark.parametrize("rows", [0, 3])
def test_odd_values_never_break_the_script(opened, rows):
    count = len(TABLE)
    odd = TABLE.with_columns(
        endless=np.resize([np.inf, -np.inf, np.nan, 1.0], count),
        huge=np.resize([1.7e308, -1.7e308], count),
        tiny=np.arange(count) * 1e-310,
        same=pl.lit(0.1),
        zero=pl.lit(0),
        once=pl.Series([2.0] + [None] * (count - 1)),
        took=pl.duration(seconds="age"),
        at=pl.datetime(2024, 1, 1) + pl.duration(minutes="spend"),
    )
    som = classicnets.SOM((1, 6), topology="rectangular", toroidal=True).fit(INPUTS)
    tab = opened(classicnets.report(som, odd, rows=rows))
    seen = tab.evaluate(
        """() => {
            const [layers, views, picture] = ["layer", "view", "picture"].map(
                (name) => document.getElementById(`map-${name}`));
            const each = (select, then) => [...select.options].flatMap((option) => {
                option.selected = true;
                select.dispatchEvent(new Event("change"));
                return then();
            });
            return each(layers, () => each(views, () => [...Array(6)].map(() => {
                picture.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
                document.querySelector("#map-summary > button")?.click();
                return ["#map-legend", "#map-spoken", "#map-summary", "#map-cells"].map(
                    (part) => document.querySelector(part).innerHTML);
            }))).join();
        }"""
    )
    assert [
        said for said in ("seconds", "2024-01-01 0", "0.1 in every cell") if said not in seen
    ] == []
    assert [word for word in ("NaN", "undefined", "null", "Infinity", "∞") if word in seen] == []


def test_two_reports_in_a_notebook_do_not_clash(opened):
    shown = classicnets.report(SOM, TABLE)._repr_html_()
    first, second = opened(f"<meta charset=utf-8>{shown}{shown}").frames[1:]
    before = fills(second)
    assert colour_by(first, "age").tolist() != before == fills(second)
    assert len(before) == 80
