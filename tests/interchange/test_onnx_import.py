"""Imported graphs answer as ONNX Runtime does, or are refused."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper, parser

import classicnets
from classicnets import MLPClassifier, MLPRegressor, from_onnx

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(70, 6)).astype(np.float32)
SHAPES = {"W": (6, 6), "b": (6,), "V": (6, 3), "c": (1, 3), "T": (3, 6), "U": (6, 1), "d": (1,)}
CONSTANTS = {name: RANDOM.normal(size=shape) for name, shape in SHAPES.items()} | {
    "half": 0.5,
    "one": 1,
    "three": 3,
    "root": 2**0.5,
    "inverse": 0.5**0.5,
    "rough": 1.4142,
    "cubic": 0.044715,
    "linear": (2 / np.pi) ** 0.5,
}


def graph(body, shape="rows, 6"):
    model = parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20, "other" : 1]>'
        f"network (float[{shape}] X) => (float[rows, width] Y) {{ {body.replace(';', ' ')} }}"
    )
    used = {name for node in model.graph.node for name in node.input} & CONSTANTS.keys()
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(CONSTANTS[name], np.float32), name) for name in used
    )
    return model


def hidden(steps):
    """A network whose hidden layer makes `a` from its sums `s`."""
    return graph(f"s = Gemm(X, W, b); {steps}; Y = Gemm(a, V, c)")


def assert_answers(answers, model, rows=X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, {"X": rows}
    )
    assert answers.dtype == np.float32
    assert_allclose(answers.reshape(len(X), -1), expected[0], rtol=1e-5, atol=2e-5)


ERF = "e = Erf(q); p = Add(e, one); m = Mul(s, p); a = Mul(m, half)"
ACTIVATIONS = [
    ("identity", "a = Identity(s)"),
    ("relu", "a = Relu(s)"),
    ("tanh", "a = Tanh(s)"),
    ("logistic", "a = Sigmoid(s)"),
    ("leaky_relu", "a = LeakyRelu(s)"),
    ("leaky_relu", "a = LeakyRelu<alpha = 0.3>(s)"),
    ("silu", "g = Sigmoid(s); a = Mul(g, s)"),
    ("gelu", "a = Gelu(s)"),
    ("gelu", f"q = Div(s, root); {ERF}"),
    (
        "gelu",
        "n = Neg(s); q = Mul(n, inverse); e = Erf(q); p = Sub(one, e); m = Mul(half, s);"
        "a = Mul(m, p)",
    ),
    ("gelu_tanh", 'a = Gelu<approximate = "tanh">(s)'),
    (
        "gelu_tanh",
        "k = Pow(s, three); l = Mul(cubic, k); n = Add(s, l); q = Mul(linear, n);"
        + ERF.replace("Erf", "Tanh"),
    ),
]


@pytest.mark.parametrize(("name", "steps"), ACTIVATIONS)
def test_activations_are_known_however_they_are_written(name, steps):
    network = from_onnx(model := hidden(steps))
    assert (type(network), network.activation) == (MLPRegressor, name)
    assert_answers(network.predict(X), model)


@pytest.mark.parametrize(
    "body",
    [
        "Y = Gemm<alpha = 0.5, beta = 3.0, transB = 1>(X, T, c)",
        "Y = Gemm(X, V)",
        "Y = Gemm(X, V, half)",
        "t = Transpose(T); Y = MatMul(X, t)",
        "f = Cast<to = 1>(X); m = MatMul(f, V); e = Identity(c); s = Add(e, m); Y = Tanh(s)",
        "k = Constant<value_floats = [1.0, 2.0, 3.0]>(); s = Gemm(X, V, k); Y = Relu(s)",
        "k = Constant<value = float[1] {2.0}>(); m = MatMul(X, U); Y = Add(m, k)",
    ],
)
def test_layers_are_read_in_each_form(body):
    assert_answers(from_onnx(graph(body)).predict(X), graph(body))


@pytest.mark.parametrize(
    "steps",
    [
        "f = Flatten(X)",
        "k = Constant<value_ints = [-1, 6]>(); f = Reshape(X, k)",
        "i = Constant<value_int = 0>(); z = Constant<value_ints = [0]>();"
        "r = Constant<value_ints = [-1]>(); h = Shape(X); n = Gather(h, i); u = Unsqueeze(n, z);"
        "k = Concat<axis = 0>(u, r); f = Reshape(X, k)",
    ],
)
def test_pictures_are_flattened(steps):
    model = graph(f"{steps}; Y = Gemm(f, V, c)", "rows, 2, 3")
    assert_answers(from_onnx(model).predict(X), model, X.reshape(-1, 2, 3))


def test_the_last_function_makes_a_classifier():
    def ending(function, layer="V, c"):
        return graph(f"s = Gemm(X, {layer}); Y = {function}(s)")

    softmax = ending("Softmax")
    assert_answers(from_onnx(softmax).predict_proba(X), softmax)
    assert_answers(from_onnx(model := ending("LogSoftmax")).predict_log_proba(X), model)
    assert_answers(from_onnx(model := ending("Sigmoid")).predict_proba(X), model)
    assert_answers(from_onnx(model := ending("Sigmoid", "U, d")).predict_proba(X)[:, 1], model)
    named = from_onnx(ending("Identity"), ["c", "a", "b"])
    assert_answers(named.predict_proba(X), softmax)
    assert_array_equal(named.predict(X), np.array(["c", "a", "b"])[from_onnx(softmax).predict(X)])
    with pytest.raises(ValueError, match="needs 3 classes, not 2"):
        from_onnx(softmax, ["a", "b"])
    with pytest.raises(ValueError, match="is a regressor"):
        from_onnx(ending("Tanh"), ["a", "b", "c"])


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (hidden("a = Elu(s)"), "uses Elu"),
        (hidden("a = other.Relu(s)"), "uses other.Relu"),
        (hidden("a = LeakyRelu<alpha = 2.0>(s)"), "LeakyRelu"),
        (hidden(f"q = Div(s, rough); {ERF}"), "Add, Div, Erf, Mul"),
        (hidden("q = Mul(s, root); g = Sigmoid(q); a = Mul(g, s)"), "Mul, Sigmoid"),
        (hidden("r = Relu(s); a = Add(r, b)"), "the Add"),
        (hidden("r = Relu(s); a = Add(r, X)"), "the Add"),
        (hidden("t = Add(s, b); g = Sigmoid(t); a = Mul(g, s)"), "the Mul"),
        (hidden("r = Relu(s); a = Tanh(r)"), "the Tanh"),
        (hidden("a = Softmax(s)"), "follows its Softmax"),
        (hidden("h = Cast<to = 10>(s); a = Cast<to = 1>(h)"), "Cast"),
        (hidden("r = Relu(s); t = Gemm(r, W); a = Tanh(t)"), "Relu and Tanh"),
        (graph("n = Sub(X, b); Y = Gemm(n, V)"), "the Sub"),
        (graph("r = Relu(X); Y = Gemm(r, V)"), "the Relu"),
        (graph("Y = Gemm<transA = 1>(X, V)"), "the Gemm"),
        (graph("Y = Gemm(X, V, T)"), "the Gemm"),
        (graph("Y = MatMul(T, X)"), "the MatMul"),
        (graph("Y = MatMul(X, V)", "rows, 6, 6"), "the MatMul"),
        (graph("f = Flatten<axis = 2>(X); Y = MatMul(f, V)", "rows, 2, 6"), "the Flatten"),
        (graph("s = Gemm(X, V); Y = Softmax<axis = 0>(s)"), "the Softmax"),
        (graph("s = Gemm(X, U); Y = Softmax(s)"), "Softmax of one output"),
        (graph("s = Gemm(X, V); Y = Gelu(s)"), "ends in Gelu"),
        (hidden("h = Shape<end = 1>(s); a = Mul(s, h)"), "the Mul"),
        (hidden("a = Concat<axis = 1>(s, s)"), "the Concat"),
        (graph("Y = Identity(X)"), "no Gemm or MatMul"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_graph_is_refused_by_its_operator(model, named):
    with pytest.raises(ValueError, match=f"not a plain stack.*{named}"):
        from_onnx(model)


def test_files_are_read_with_their_external_weights(tmp_path):
    model, path = hidden("a = Relu(s)"), tmp_path / "network.onnx"
    expected = from_onnx(model).predict(X)
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    assert_array_equal(from_onnx(path).predict(X), expected)
    for text in ("a,b\n1,2\n", ""):
        path.write_text(text)
        with pytest.raises(ValueError, match="not a valid ONNX model"):
            from_onnx(path)
    with pytest.raises(TypeError, match=r"a path or an onnx\.ModelProto"):
        from_onnx(MLPClassifier())


def test_an_imported_network_is_saved_and_trains_on(tmp_path):
    network = from_onnx(hidden("a = LeakyRelu<alpha = 0.3>(s)"), [0, 1, 2])
    classicnets.save(network, tmp_path / "network.safetensors")
    y = np.arange(len(X)) % 3
    for copy in (
        classicnets.load(tmp_path / "network.safetensors"),
        pickle.loads(pickle.dumps(network)),
    ):
        assert_array_equal(copy.predict_proba(X), network.predict_proba(X))
        assert copy.partial_fit(X, y).loss_ > copy.partial_fit(X, y).loss_
        assert copy.model_.negative_slope == np.float32(0.3)
