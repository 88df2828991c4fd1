"""`predict --interval`, `--explain` and `--score`, and `fit --id`."""

import numpy as np
import polars as pl
import pytest
from command_line import FIT, folder, ok, plants, refused, scored, small_blocks  # noqa: F401
from numpy.testing import assert_allclose

import classicnets

NARROW = "--target width --columns mass,sown --set spread=1e-3"


@pytest.mark.parametrize("kind", ["grnn", "mlp-ensemble-regressor --set effort=0.05"])
@pytest.mark.usefixtures("small_blocks")
def test_intervals_are_those_of_python(kind):
    ok(f"fit {kind} plants.csv --target width --ignore code -o model")
    found = scored("model plants.csv --interval 0.8").cast(float)
    assert found.columns == ["prediction", "low", "high"]
    expected = classicnets.load("model").predict_interval(plants(), 0.8)
    assert_allclose(found.select("low", "high").to_numpy().T, expected, atol=1e-4)
    assert "takes 999 held-out errors" in refused("predict model plants.csv --interval 0.999")
    assert "0<x<1" in refused("predict model plants.csv --interval 90")


def test_each_target_has_an_interval():
    ok("fit grnn plants.csv --target width,mass --ignore code -o model")
    found = scored("model plants.csv --interval 0.9").cast(float)
    assert found.columns[2:] == ["low_width", "low_mass", "high_width", "high_mass"]
    assert (found["low_mass"] < found["prediction_mass"]).all()


@pytest.mark.parametrize("options", ["", "--holdout 0.3", "--cv 2"])
def test_precedents_are_rows_of_the_file_whatever_was_left_out(options):
    lacks_target = pl.int_range(60) % 7 == 0
    plants().with_columns(width=pl.when(~lacks_target).then("width")).write_csv("train.csv")
    for naming, expected in [("", list(map(str, range(60)))), ("--id code", plants()["code"])]:
        ok(f"fit grnn train.csv {NARROW} {options} {naming} -o model")
        found = scored("model plants.csv --explain 2")
        assert found.columns[1:] == ["precedent_1", "share_1", "precedent_2", "share_2"]
        is_own = found["precedent_1"] == pl.Series(expected)
        assert is_own.sum() == len(classicnets.load("model").estimator_.patterns_) > 30
        assert not is_own[::7].any()
        names = classicnets.load("model").explain(plants(), 2)[0]
        assert names.astype(str).tolist() == list(map(list, found[:, 1::2].rows()))


@pytest.mark.parametrize("name", ["train.csv", "train.parquet"])
def test_an_id_is_exact_text_and_no_input(name):
    ids = pl.Series([2**63 + 1 + 7 * (row % 30) for row in range(60)], dtype=pl.UInt64)
    table = plants().drop("code").with_columns(batch=ids)
    table.write_csv(name) if name.endswith("csv") else table.write_parquet(name)
    ok(f"fit pnn {name} --target kind --id batch --set spread=0.01 -o model")
    assert "batch" not in classicnets.load("model").feature_names_in_
    ok("predict model plants.csv --explain 1 -o out.parquet")
    assert pl.read_parquet("out.parquet")["precedent_1"].to_list() == list(map(str, ids))


@pytest.mark.parametrize(("naming", "last"), [("", "59"), ("--id code", "0059")])
def test_names_follow_their_rows_when_python_changes_the_model(naming, last):
    ok(f"fit grnn plants.csv {NARROW} {naming} -o model")
    model = classicnets.load("model")
    new = plants(1, seed=5)
    model.estimator_.remove([0, 1]).partial_fit(model.encode(new), [0.5])
    classicnets.save(model, "model")
    pl.concat([plants()[-1], new]).write_csv("new.csv")
    assert scored("model new.csv --explain 1")["precedent_1"].to_list() == [last, None]


def test_a_row_without_a_name_is_refused():
    plants().with_columns(code=pl.when(pl.int_range(60) != 4).then("code")).write_csv("train.csv")
    message = refused(f"fit grnn train.csv {NARROW} --id code -o model")
    assert "line 6" in message and "no name" in message


def test_a_density_beside_probabilities_and_precedents():
    ok(FIT)
    found = scored("model plants.csv --score --proba --explain 100")
    expected = classicnets.load("model").score_samples(plants())
    assert_allclose(found["log_density"].cast(float), expected, 1e-4)
    shares = found.select(pl.col("^share_.*$")).cast(float).to_numpy()
    assert shares.shape == (60, 60) and np.allclose(shares.sum(axis=1), 1)


def test_what_a_network_cannot_give_is_refused():
    small = "fit grnn plants.csv --target width --set max_patterns=9 -o model"
    assert "without max_patterns" in refused(f"{small} --id code")
    assert "Only a PNN or a GRNN" in refused("fit som plants.csv --id code -o model")
    ok(small)
    assert "max_patterns" in refused("predict model plants.csv --explain 2")
    assert "Leave --score out" in refused("predict model plants.csv --score")
    ok(FIT)
    assert "no intervals" in refused("predict model plants.csv --interval 0.9")
