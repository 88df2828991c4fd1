"""Choosing how each kind of network learns from a Dask collection."""

from numbers import Integral
from typing import Any, TypeVar

from sklearn.base import is_classifier, is_regressor

from classicnets.core import memory, validation
from classicnets.core.estimator import Network
from classicnets.distributed import maps, multilayer
from classicnets.distributed.dataset import Dataset
from classicnets.distributed.hamming import ShardedHamming
from classicnets.distributed.radial import ShardedGrnn, ShardedPnn
from classicnets.distributed.sharded import Sharded
from classicnets.networks.hamming import HammingNetwork
from classicnets.networks.mlp.multilayer import MultilayerPerceptron
from classicnets.networks.radial import GRNNRegressor, PNNClassifier
from classicnets.networks.som.training import KohonenMap

Model = TypeVar("Model", bound=Network)

BUFFER_SIZE = 2**28


def fit(
    model: Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    buffer_size: int = BUFFER_SIZE,
) -> Model:
    """Fit `model` on a Dask array or data frame, and return it: the ordinary estimator.

    A batch map trains where the blocks are. A multilayer perceptron with solver "adam" or "sgd"
    trains in this process, on `buffer_size` bytes of rows at a time. Any other network needs all
    its rows at once, so they are brought here; `shard` leaves patterns on the workers instead.
    `y` and `sample_weight` pair with the rows of X by position.
    """
    if not isinstance(model, Network) or not hasattr(model, "fit"):
        raise TypeError(f"model must be a classicnets network, not {type(model).__name__}.")
    data = _dataset(model, X, y, sample_weight, buffer_size)
    if isinstance(model, KohonenMap) and model.algorithm == "batch":
        maps.train(model, data, buffer_size)
    elif isinstance(model, MultilayerPerceptron) and model.get_params()["solver"] in (
        "adam",
        "sgd",
    ):
        multilayer.train(model, data, buffer_size)
    else:
        # The blocks, their concatenation and the model's own copy.
        memory.require_memory(3 * data.size(), f"All the rows, which {model!r} needs at once,")
        rows = data.gathered()
        model.fit(rows.X, rows.y, sample_weight=rows.sample_weight)
    return model


def shard(
    model: PNNClassifier | GRNNRegressor | HammingNetwork,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    buffer_size: int = BUFFER_SIZE,
) -> Sharded:
    """A network with `model`'s parameters whose patterns stay on the workers, a shard a block.

    Scaling and priors come from all the rows. `spread="auto"`, `scale="auto"` and `per_feature`
    are settled in this process, on a random sample if the rows exceed `buffer_size` bytes.
    """
    if not isinstance(model, PNNClassifier | GRNNRegressor | HammingNetwork):
        raise TypeError(
            "Only a PNNClassifier, a GRNNRegressor or a HammingNetwork has patterns to shard, "
            f"not {type(model).__name__}."
        )
    data = _dataset(model, X, y, sample_weight, buffer_size)
    if isinstance(model, HammingNetwork):
        return ShardedHamming(model, data)
    if isinstance(model, PNNClassifier):
        return ShardedPnn(model, data, buffer_size)
    return ShardedGrnn(model, data, buffer_size)


def _dataset(model: Network, X: Any, y: Any, sample_weight: Any, buffer_size: int) -> Dataset:
    model._validate_params()
    if not isinstance(buffer_size, Integral) or buffer_size < 1:
        raise ValueError(f"buffer_size must be a positive number of bytes, not {buffer_size!r}.")
    if not (is_classifier(model) or is_regressor(model)):
        y = None
    elif not isinstance(model, HammingNetwork):
        validation.require_target(y, model)
    return Dataset(X, y, sample_weight)
