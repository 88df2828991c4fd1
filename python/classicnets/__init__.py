"""The classical neural networks, exact and fast, behind scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from classicnets import _core
from classicnets._core import __version__

if TYPE_CHECKING:
    from classicnets import matlab as matlab
    from classicnets import plot as plot
    from classicnets import som_pak as som_pak
    from classicnets.jobs import TableModel
    from classicnets.model_file import load, save
    from classicnets.networks.hamming import HammingNetwork, maxnet
    from classicnets.networks.mlp import MLPClassifier, MLPRegressor, Perceptron
    from classicnets.networks.radial import GRNNRegressor, PNNClassifier
    from classicnets.networks.som import SOM, SOMClassifier, SOMRegressor
    from classicnets.onnx_export import to_onnx

__all__ = [
    "SOM",
    "GRNNRegressor",
    "HammingNetwork",
    "MLPClassifier",
    "MLPRegressor",
    "PNNClassifier",
    "Perceptron",
    "SOMClassifier",
    "SOMRegressor",
    "TableModel",
    "__version__",
    "load",
    "maxnet",
    "save",
    "show_config",
    "to_onnx",
]

# Imported on first use: scikit-learn takes a second to load, and `--help` should not wait.
_HOMES = {
    "GRNNRegressor": "networks.radial",
    "MLPClassifier": "networks.mlp",
    "MLPRegressor": "networks.mlp",
    "HammingNetwork": "networks.hamming",
    "maxnet": "networks.hamming",
    "PNNClassifier": "networks.radial",
    "Perceptron": "networks.mlp",
    "SOM": "networks.som",
    "SOMClassifier": "networks.som",
    "SOMRegressor": "networks.som",
    "TableModel": "jobs",
    "load": "model_file",
    "save": "model_file",
    "to_onnx": "onnx_export",
}
# Not in __all__, since two of them need an extra and `import *` must work without it.
_MODULES = ("distributed", "matlab", "plot", "som_pak")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"classicnets.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'classicnets' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"classicnets.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)


def show_config() -> dict[str, Any]:
    """The version, the SIMD level in use and those on offer, and the default thread count."""
    return {
        "version": __version__,
        "simd": _core.simd_level(),
        "simd_available": _core.simd_levels(),
        "threads": _core.thread_count(None),
    }
