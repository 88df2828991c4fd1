"""Seeded mutations of what our parsers read. Each must work, or be refused in words."""

import contextlib
import copy
import json
import random
import struct

import numpy as np
import pytest
from estimators import answers
from processes import posix, python
from test_model_file import SAVED, rewrite

import classicnets

ODD = [None, True, -1, 0, 2**63, 10**30, 1e308, -0.5, "", "x", [], [[]], [1, "a"], {}, {"a": 1}]
ODD += [
    {tag: body}
    for tag in ("tensor", "tuple", "array", "times", "float", "record", "labels", "texts")
    for body in ("nan", [], 7)
]
ODD += [{"tuple": [10**6, 10**6]}, {"array": ["U", [10**12], ["a"]]}, {"array": ["O", [1], [[1]]]}]


def places(node):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def mutate(chance, header, tensors):
    if tensors and chance.random() < 0.4:
        name = chance.choice(sorted(tensors))
        array = tensors[name]
        changes = [
            array[:0],
            array[1:],
            array.T,
            array * 0,
            array[..., :1],
            np.full_like(array, 127),
            array.astype(np.int8),
        ]
        tensors[name] = np.ascontiguousarray(
            chance.choice([*changes, np.full(array.shape, -1e300)])
        )
        return
    content = header["content"]
    fields = content["model"].get("state", content["model"])
    node, key = chance.choice(list(places(fields if chance.random() < 0.8 else content)))
    if chance.random() < 0.15:
        del node[key]
    else:
        node[key] = copy.deepcopy(chance.choice(ODD))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [1, 2])
def test_a_mutated_model_file_is_refused_or_scores(case, version, tmp_path, rounds=80):
    if version < case.first_format:
        pytest.skip("that format lacked this kind")
    chance, path, refused = random.Random(0), tmp_path / "model", 0
    for _ in range(rounds):
        path.write_bytes((SAVED / f"format{version}" / f"{case.name}.safetensors").read_bytes())
        rewrite(path, lambda header, tensors: mutate(chance, header, tensors))
        try:
            model = classicnets.load(path)
        except ValueError:
            refused += 1
            continue
        with contextlib.suppress(ValueError):
            answers(model, case.data(rows=3)[0])
    assert refused > rounds / 3


@pytest.mark.parametrize("encoding", ["hex", "symbols", "bits"])
def test_any_text_is_recalled_or_refused(encoding, rounds=600):
    chance, recalled = random.Random(1), 0
    for _ in range(rounds):
        letters = "01" * 12 + "".join(chance.sample("aFgx -_\0\n٣０é\U0001f600\ud800", 2))
        width = chance.randrange(6)
        texts = [
            "".join(chance.choices(letters, k=width + (chance.random() < 0.05))) for _ in range(3)
        ]
        try:
            model = classicnets.HammingNetwork(encoding=encoding).fit(texts)
        except ValueError as error:
            assert "X" in str(error)
            continue
        assert [text.lower() for text in model.recall(texts)] == [text.lower() for text in texts]
        recalled += 1
    assert recalled > rounds / 10


@posix
def test_absurd_sizes_are_refused_under_a_memory_cap(tmp_path):
    tensor = {"dtype": "U8", "shape": [10**12], "data_offsets": [0, 10**12]}
    header = json.dumps({"__metadata__": {"classicnets": '{"format": 1}'}, "w": tensor}).encode()
    (tmp_path / "terabyte").write_bytes(struct.pack("<Q", len(header)) + header)
    code = f"""
import resource, numpy as np, classicnets as c
X, y = np.eye(4), [0, 1, 0, 1]
wide = c.SOM.from_weights(np.ones((10**5, 1)), (1, 10**5))
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
for attempt in (
    lambda: c.SOM((10**6, 10**6)).fit(X),
    lambda: c.MLPClassifier(10**12).fit(X, y),
    lambda: c.MLPRegressor(hidden_layer_sizes=(10**5, 10**5)).fit(X, y),
    lambda: wide.transform(np.ones((10**6, 1))),
    lambda: c.HammingNetwork().fit(X).kneighbors(X, 10**12),
    lambda: c.HammingNetwork(max_answers=10**12).fit(X),
    lambda: c.load({str(tmp_path / "terabyte")!r}),
):
    try:
        attempt()
    except (MemoryError, ValueError) as error:
        print("memory" if isinstance(error, MemoryError) else "value")"""
    assert python(code, OMP_NUM_THREADS="2").split() == [b"memory"] * 4 + [b"value"] * 3
