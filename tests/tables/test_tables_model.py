"""The column recipe, and the model that holds it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import FIT, folder, model, ok, plants, refused, scored, write  # noqa: F401

import classicnets
from classicnets import TableModel

pytestmark = pytest.mark.usefixtures("model")


def by_hand(table):
    colours = [table["colour"] == colour for colour in ("blue", "grün", "red")]
    return np.column_stack([table["width"], table["mass"], *colours, table["sown"].cast(int)])


def test_the_recipe_is_one_hot_categories_and_days():
    fitted, new = classicnets.load("model"), plants(seed=1)
    assert isinstance(fitted, TableModel)
    inputs = ["width", "mass", "colour", "sown"]
    direct = classicnets.PNNClassifier(1, "standard").fit(plants()[inputs], plants()["kind"])
    features = (
        fitted.estimator_.model_.rows(fitted.encode(new))
        + fitted.recipe.origins[[0, 1, 2, 2, 2, 3]]
    )
    np.testing.assert_allclose(features, by_hand(new), rtol=1e-7)
    np.testing.assert_array_equal(fitted.predict_proba(new), direct.predict_proba(new[inputs]))
    np.testing.assert_array_equal(
        fitted.estimator_.predict(fitted.encode(new)), fitted.predict(new)
    )
    assert fitted.encoded_names_[1:4] == ["mass", "colour=blue", "colour=grün"]
    assert fitted.columns_[1] == {
        "name": "mass",
        "kind": "number",
        "fill": plants()["mass"].median(),
    }
    colour = fitted.columns_[2]
    assert colour["categories"] == ("blue", "grün", "red")
    assert colour["categories"][int(colour["fill"])] == plants()["colour"].mode().min()
    assert fitted.score(new, new["kind"]) == direct.score(new[inputs], new["kind"])
    assert not hasattr(fitted, "transform")


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.select(reversed(table.columns)).rename(lambda name: f" {name.upper()}"),
        lambda table: table.cast(pl.String),
        lambda table: table.cast({"colour": pl.Categorical, "sown": pl.Datetime}),
        lambda table: table.to_arrow(),
        lambda table: table.to_arrow().to_batches()[0],
        lambda table: table.to_arrow().to_reader(max_chunksize=7),
        lambda table: table.lazy(),
        lambda table: table.rename(str.title).to_dicts(),
        lambda table: table.cast(pl.String).to_dict(as_series=False),
        lambda table: table.to_pandas().to_dict("records"),
        lambda table: table.to_pandas().astype({"colour": "category", "mass": "Float64"}),
        lambda table: pd.read_csv("plants.csv"),
    ],
)
def test_any_data_frame_scores_as_the_file(form):
    expected = scored("model plants.csv --proba")[:, 1:].cast(float)
    np.testing.assert_array_equal(classicnets.load("model").predict_proba(form(plants())), expected)


def test_an_error_in_a_frame_names_row_and_column():
    frame = plants().to_pandas().astype({"mass": object})
    frame.loc[3, "mass"] = "heavy"
    with pytest.raises(ValueError, match="row 3, column 'mass': 'heavy' is not a number"):
        classicnets.load("model").predict(frame)


def test_arrays_are_scored_only_if_every_column_is_numeric():
    with pytest.raises(ValueError, match="must be a data frame"):
        classicnets.load("model").predict(np.zeros((1, 4)))
    ok(f"{FIT} --columns mass,width --missing median")
    fitted, table = classicnets.load("model"), plants()
    rows = table["mass", "width"].to_numpy()
    np.testing.assert_array_equal(fitted.predict_proba(rows), fitted.predict_proba(table))
    assert fitted.encode([[np.nan, 1]]).rows.tolist() == [[table["mass"].median(), 1]]
    with pytest.raises(ValueError, match="expecting 2 features"):
        fitted.predict(np.zeros((1, 3)))


def test_it_survives_pickle_and_another_save():
    fitted = classicnets.load("model")
    classicnets.save(pickle.loads(pickle.dumps(fitted)), "again")
    again = classicnets.load("again")
    assert again.columns_ == fitted.columns_
    np.testing.assert_array_equal(again.predict_proba(plants()), fitted.predict_proba(plants()))


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "code"},
        {"kind": "number"},
        {"name": 3},
        {"fill": 3.0},
        {"fill": float("nan")},
        {"categories": ("a", "a", "b")},
        {"categories": ("a", "b", "c", "d")},
    ],
)
def test_a_malformed_recipe_is_refused(change):
    network = classicnets.PNNClassifier(1).fit(by_hand(plants()), plants()["kind"])
    width, mass, colour, sown = classicnets.load("model").columns_
    with pytest.raises(ValueError, match=r"recipe|features|names|categories"):
        TableModel.assemble(network, (width, mass, colour | change, sown))


def test_the_network_must_be_a_fitted_one():
    with pytest.raises(ValueError, match="estimator_ must be a fitted"):
        classicnets.load("model").estimator_ = classicnets.PNNClassifier()


def test_an_identifier_column_says_what_to_do():
    plants().with_columns(code="P-" + pl.col("code")).write_csv("plants.csv")
    command = "fit pnn plants.csv --target kind -o model"
    assert "Left out code: it is an identifier or free text." in ok(command)
    assert "--categorical code" in refused(f"{command} --columns code,mass")
    ok(f"{command} --categorical code")
    assert "code=(other)" in classicnets.load("model").encoded_names_


def test_row_numbers_and_empty_columns_are_left_out_and_reported():
    frame = plants().drop("code").to_pandas().assign(plant_id=range(100, 160), note=None)
    frame.to_csv("plants.csv")
    report = ok("fit pnn plants.csv --target kind -o model")
    assert "Left out plant_id: it identifies the rows" in report
    assert "Left out the unnamed column" in report and "Left out note: it is empty" in report
    assert classicnets.load("model").n_features_in_ == 4
    ok("fit pnn plants.csv --target kind --columns plant_id -o model")
    assert classicnets.load("model").encoded_names_ == ["plant_id"]


def test_flags_and_numbered_categories_read_alike_from_any_format():
    table = pl.DataFrame({"on": [True, False, True], "zone": [1, 20, 3], "y": [1.0, 2.0, 3.0]})
    write("new.csv", table.write_csv().replace("true", "TRUE"))
    ok("fit grnn new.csv --target y --categorical zone --set spread=1 -o model")
    expected = [[1, 0], [0, 1], [1, 2]]
    for frame in (table, table.cast(pl.Float64), table.cast(pl.String)):
        assert classicnets.load("model").encode(frame).rows.tolist() == expected


def test_float32_columns_train_a_float32_network():
    plants().cast({pl.Float64: pl.Float32}).write_parquet("new.parquet")
    ok("fit pnn new.parquet --target kind --columns width,mass -o model")
    assert classicnets.load("model").estimator_.patterns_.dtype == np.float32


def test_names_that_differ_only_in_case_stay_apart():
    write("new.csv", "x,X,y\n0,1,a\n1,0,b\n")
    ok("fit pnn new.csv --target y --set spread=0.1 -o model")
    assert ok("predict model -", "X,x\n1,0\n") == "prediction\na\n"
    assert "for both 'x' and 'X'" in refused("predict model -", "x\n1\n")
