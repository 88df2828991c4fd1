"""SOM_PAK's data and map files."""

import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from classicnets import SOM, SOMClassifier, SOMRegressor, som_pak

DATA = """\
# Made by a sensor
3
#n speed heat load
#note: this is only a comment
1.5 -2 3e2 ok
x .5 +4. worn C# weight=2.5 fixed=1,2

0 0 x  #ff0000
7 8 9 10 weight=0
"""
VALUES = [[1.5, -2, 300], [np.nan, 0.5, 4], [0, 0, np.nan], [7, 8, 9]]
MAP = "1 hexa 3 2 bubble\n0 a\n1\n2\n10\n11 b\n12\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "file.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        DATA,
        DATA.rstrip(),
        DATA.replace("#n speed ", "#n\xa0speed\xa0"),
        "\ufeff" + DATA.replace("\n", "\r\n"),
        DATA.replace("\n", "\r"),
        DATA.replace(" ", "\t"),
        DATA.replace("\n", "  \n \t"),
        DATA.replace("x .5", "NaN .5").replace("0 x", "0 X"),
    ],
)
def test_data_is_read_however_it_was_saved(saved, text):
    values, labels = som_pak.read_data(saved(text))
    assert_array_equal(values, VALUES)
    assert labels.tolist() == ["ok", "worn C#", "#ff0000", "10"]
    contents = som_pak.read(saved(text))
    assert contents.names == ["speed", "heat", "load"]
    assert contents.weights.tolist() == [1, 2.5, 1, 1]
    assert contents.lines.tolist() == [5, 6, 8, 9]


def test_columns_vary_fastest(saved):
    som = som_pak.read_map(saved(MAP))
    assert (som.shape_, som.topology_, som.neighborhood) == ((2, 3), "hexagonal", "bubble")
    assert som.hits([[10.2]]).tolist() == [[0, 0, 0], [1, 0, 0]]
    assert som_pak.read_data(saved(MAP))[1].tolist() == ["a", "", "", "", "b", ""]


def test_data_survives_a_round_trip_to_the_bit(tmp_path, dtype):
    values = (np.random.default_rng(0).normal(size=(3, 2)) * [1e-20, 1e20]).astype(dtype)
    values[1, 0] = np.nan
    frame = pd.DataFrame(values, columns=["sepal length", "höhe"])
    som_pak.write_data(frame, tmp_path / "a.dat", ["nan #banana", None, 3])
    contents = som_pak.read(tmp_path / "a.dat")
    assert_array_equal(contents.values.astype(dtype), values)
    assert contents.labels.tolist() == ["nan #banana", "", "3"]
    assert contents.names == ["sepal_length", "höhe"]
    assert (tmp_path / "a.dat").read_text("utf-8").splitlines()[3].startswith("x ")


@pytest.mark.parametrize("topology", ["hexagonal", "rectangular"])
def test_a_map_survives_a_round_trip(tmp_path, topology, dtype):
    X = pd.DataFrame(np.random.default_rng(0).random((60, 2), dtype), columns=["a", "b"])
    som = SOMClassifier((3, 5), topology=topology).fit(X, np.where(X.a > 0.5, "high", "low"))
    som_pak.write_map(som, tmp_path / "a.cod")
    assert (tmp_path / "a.cod").read_text().startswith(f"2 {topology[:4]} 5 3 gaussian\n#n a b\n")
    back = som_pak.read_map(tmp_path / "a.cod")
    assert_array_equal(back.weights_.astype(dtype), som.weights_)
    assert_array_equal(back.hits(X), som.hits(X))
    assert_array_equal(som_pak.read_data(tmp_path / "a.cod")[1], som.unit_labels_)
    with pytest.raises(ValueError, match="order"):
        back.predict(X[["b", "a"]])


@pytest.mark.parametrize(
    ("som", "reason"),
    [
        (SOM((2, 2), scale="standard"), "scaling"),
        (SOM((2, 2), feature_weights=[1, 2]), "feature weights"),
        (SOM((2, 2), metric="cosine"), "cosine"),
        (SOM((2, 2), toroidal=True), "torus"),
        (SOMRegressor((2, 2)), "regressor"),
    ],
)
def test_a_map_that_would_read_back_differently_is_refused(tmp_path, som, reason):
    with pytest.raises(ValueError, match=reason):
        som_pak.write_map(som.fit([[0, 1], [5, 3], [2, 9]], [1, 2, 3]), tmp_path / "a.cod")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("label", ["a\nb", "a  b", "weight=3", " a"])
def test_a_label_that_would_read_back_differently_is_refused(saved, label):
    path = saved("kept")
    with pytest.raises(ValueError, match="of row 1 cannot be written"):
        som_pak.write_data([[1], [2]], path, ["fine", label])
    assert path.read_text() == "kept"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "is empty"),
        ("1.5 2.5\n3 4\n", "line 1: .*starts with its dimension"),
        ("2 3\n3 4\n", "line 1: .*starts with its dimension"),
        ("0\n", "starts with its dimension"),
        ("²\n", "starts with its dimension"),
        ("9" * 5000, "starts with its dimension"),
        ("99999\n1 2\n", "line 2: .* but the line has 2"),
        ("999999999\n1 2\n", "the limit is 100,000"),
        ("2\n1 label\n", "line 2: value 2 of 2 is 'label'"),
        ("2\n1,5 2,5\n", "decimals with a point"),
        ("2\n1;2\n", "Separate values with spaces"),
        ("2\n1\u202f234 5\n", "no number"),
        ("1\n1_0\n", "no number"),
        ("1\n1-2\n", "no number"),
        ("1\ninf\n", "no number"),
        ("2\n1 1e999\n", "too large"),
        ("1\n1 weight=x\n", "weight"),
        ("2\n#n a\n", "line 2: #n gives 1 names for 2"),
        ("1\n#n a\n#n b\n", "line 3: #n differs from line 2"),
        ("1\n1 é\n".encode("cp1252"), "save it as UTF-8"),
        ("1\n1\n".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_damaged_file_names_the_cause(saved, content, message):
    with pytest.raises(ValueError, match=message):
        som_pak.read_data(saved(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DATA, "is not a map"),
        (MAP.replace("bubble", "cone"), "is not a map"),
        (MAP.replace("3 2", "-3 -2"), "is not a map"),
        (MAP.removesuffix("12\n"), "has 5 units, but its header says 3 × 2"),
        (MAP.replace("10", "x"), "line 5: a unit cannot have a missing value"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_damaged_map_names_the_cause(saved, content, message):
    with pytest.raises(ValueError, match=message):
        som_pak.read_map(saved(content))


def test_a_wide_map_fits_the_lines_of_som_pak(tmp_path):
    path, weights = tmp_path / "a.cod", np.random.default_rng(0).random((4, 784))
    single = weights.astype(np.float32)
    som_pak.write_map(SOM.from_weights(single, (2, 2)), path)
    written = path.read_bytes()
    assert max(map(len, written.splitlines())) < 10_000
    assert_array_equal(som_pak.read_data(path)[0].astype(np.float32), single)
    with pytest.warns(UserWarning, match="rounded to float32"):
        som_pak.write_map(SOM.from_weights(weights, (2, 2)), path)
    assert path.read_bytes() == written
    with pytest.raises(ValueError, match="lines of up to 9,998 characters"):
        som_pak.write_data(np.tile(weights, 2), path)
    assert path.read_bytes() == written


def mutated(content, chance):
    pieces = [*b"# \t\n\r\0\x0b\x0cxe-.,09\xff", "#n ", "nan", "1e200", "weight=", "\x85", "\ufeff"]
    content = bytearray(content.encode())
    for _ in range(chance.randint(1, 4)):
        start, piece = chance.randrange(len(content) + 1), chance.choice(pieces)
        piece = bytes([piece]) if isinstance(piece, int) else piece.encode()
        content[start : start + chance.choice([0, 0, 1, 1, 9])] = piece * chance.randint(0, 1)
    return bytes(content)


def test_mutated_files_are_refused_by_name_or_survive_a_round_trip(saved, tmp_path, count=600):
    chance, accepted = random.Random(0), 0
    for _ in range(count):
        original = chance.choice([DATA, MAP])
        path = saved(mutated(original, chance))
        try:
            contents = som_pak.read(path)
            if original is MAP:
                assert_array_equal(som_pak.read_map(path).weights_, contents.values)
        except ValueError as error:
            assert str(error).startswith(str(path)), path.read_bytes()
            continue
        accepted += 1
        som_pak.write_data(contents.values, tmp_path / "again.dat", contents.labels)
        values, labels = som_pak.read_data(tmp_path / "again.dat")
        assert_array_equal(values, contents.values)
        assert labels.tolist() == contents.labels.tolist()
    assert count / 10 < accepted < count
