"""`fit --plot`, `export`, and SOM_PAK input."""

import json
import sys
from pathlib import Path

import mixed
import numpy as np
import onnxruntime
import pytest
from command_line import FIT, folder, ok, plants, refused, scored, small_blocks, write  # noqa: F401

import classicnets

SIGNALS = "# bench 2\n2\n0 0 1\n0.5 x 1\n\n0 1 1\n9 9 2 weight=2\n8 9.5 2\n9 8 2\n"


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("pnn --target kind --columns width,mass", ["leave-one-out accuracy", "mass", "ёлка"]),
        ("grnn --target mass --ignore code --holdout 0.2", ["leave-one-out R²", "mass"]),
        ("som --columns colour,sown --set shape=2,3", ["colour", "red", "sown"]),
        ("pnn --target kind --columns colour,width", ["leave-one-out accuracy", "red"]),
        ("perceptron --target kind --ignore code --set max_iter=3", ["epoch"]),
        ("som-classifier --target kind --columns colour --set shape=2,3", ["colour", "007"]),
        ("hamming --columns code --set encoding=symbols", ["nearest other pattern"]),
    ],
)
def test_plot_shows_the_fit_with_the_tables_names(request_, words):
    kind, options = request_.split(maxsplit=1)
    assert "Saved fit.svg." in ok(f"fit {kind} plants.csv {options} --plot fit.svg -o model")
    picture = Path("fit.svg").read_text("utf-8")
    assert [word for word in words if f"{word} -->" not in picture] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plot fit.csv", "must end in .png"),
        ("--plot nowhere/fit.png", "no such folder"),
        ("--plot fit.png -o ./fit.png", "the same file"),
        ("--plot fit.png", 'pip install ".[plot]"'),
    ],
)
def test_a_picture_that_cannot_be_saved_stops_the_fit_early(options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert message in refused(f"{FIT} {options}")
    assert [path.name for path in Path().iterdir()] == ["plants.csv"]


def test_export_gives_the_answers_of_predict():
    ok("fit pnn plants.csv --target kind --columns mass,width -o model")
    report = ok("export model -o model.onnx")
    assert "X, float64, with the columns 'mass', 'width'" in report
    session = onnxruntime.InferenceSession("model.onnx")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    (labels,) = session.run(["label"], {"X": plants().select(columns).to_numpy()})
    assert labels.tolist() == scored("model plants.csv")["prediction"].to_list()
    assert "X, float32" in ok("export model --dtype float32 -o model.onnx")


def test_export_says_what_each_input_takes():
    classicnets.save(classicnets.SOM((2, 2)).fit(mixed.table()), "model")
    report = ok("export model --dtype float32 -o model.onnx")
    assert "'size': float32, NaN if missing" in report
    assert "'colour': string" in report and "'when': float64, seconds since 1970" in report


def test_export_refuses_with_the_reason():
    ok(FIT)
    assert "would overwrite" in refused("export model -o model")
    assert "must end in .onnx" in refused("export model -o plants.csv")
    assert not Path("model.onnx").exists()


def test_som_pak_labels_are_no_input_and_x_is_missing(small_blocks):  # noqa: F811
    write("signals.dat", "\ufeff" + SIGNALS.replace("\n", "\r\n"))
    report = ok("fit som signals.dat --set shape=1,2 -o model")
    assert "Left out label: it labels the rows." in report
    rows, labels = classicnets.som_pak.read_data("signals.dat")
    classicnets.som_pak.write_data(np.tile(rows, (30, 1)), "bare.DAT")
    units = list(map(str, classicnets.load("model").predict(rows)))
    assert scored("model bare.DAT")["prediction"].to_list() == units * 30
    assert scored("model signals.dat")["prediction"].to_list() == units
    assert scored("model signals.dat --keep label")["label"].to_list() == labels.tolist()


def test_som_pak_labels_are_a_target_and_names_are_matched():
    write("signals.dat", SIGNALS.replace("2\n0 0", "2\n#n heat load\n0 0"))
    fit = "fit pnn signals.dat --target label -o model"
    assert "signals.dat, line 5, column 'load': the value is missing" in refused(
        f"{fit} --missing error"
    )
    ok(f"{fit} --missing median")
    assert classicnets.load("model").classes_.tolist() == [1, 2]
    assert json.loads(ok("evaluate model signals.dat --json"))["rows"] == 6
    write("new.dat", "2\n#n load heat\n9 0\n-999 9\n")
    assert scored("model new.dat --na -999")["prediction"].to_list() == ["1", "2"]


def test_unnamed_som_pak_files_can_be_evaluated():
    write("signals.dat", SIGNALS)
    ok("fit som-classifier signals.dat --target label -o model")
    assert json.loads(ok("evaluate model signals.dat --json"))["accuracy"] == 1


def test_other_dat_files_are_delimited_text():
    plants().write_csv("plants.dat")
    assert "60 rows" in ok(FIT.replace(".csv", ".dat"))
    write("counts.dat", "1\n5\n9\n")
    assert "3 rows" in ok("fit som counts.dat --no-header -o model")


def test_a_damaged_som_pak_file_names_the_cause():
    write("signals.dat", SIGNALS.replace("9.5", "9,5"))
    assert "signals.dat, line 8: value 2 of 2 is '9,5'" in refused("fit som signals.dat -o model")
    write("signals.dat", f"# Väinö\n{SIGNALS}".encode("cp1252"))
    assert "--encoding" in refused("fit som signals.dat -o model")
    assert "6 rows" in ok("fit som signals.dat --encoding cp1252 -o model")
