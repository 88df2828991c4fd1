"""A fitted ensemble: the columns' knots, and each member's embedding and layers."""

from itertools import pairwise
from typing import Annotated, Any

import numpy as np

from classicnets import _core
from classicnets.core.calls import DEFAULT, Call
from classicnets.core.intervals import Calibrated
from classicnets.core.model import Classifier, Model
from classicnets.core.state import Array, Flag, Several, Shaped

_COUNTS = Shaped("coded columns", dtypes=("int64",))
_SINGLE = ("float32",)


class EnsembleModel(Model):
    # A column has a slot for each knot of a number or level of a category, then one for a gap.
    slots: Annotated[Array, _COUNTS]
    knots: Annotated[Array, Shaped("slots")]
    # How many of the first layer's inputs each column makes, and their values at each slot.
    channels: Annotated[Array, _COUNTS]
    embeddings: Annotated[Array, Shaped("members", "slots", "*", dtypes=_SINGLE)]
    coefs: Annotated[tuple[Array, ...], Several(Shaped("members", "*", "*", dtypes=_SINGLE))]
    intercepts: Annotated[tuple[Array, ...], Several(Shaped("members", "*", dtypes=_SINGLE))]
    # Whether the rows were float32. The members compute in float32 either way.
    is_single: Flag
    # For each round of training: the steps so far, and the losses.
    step_curve: Annotated[Array, Shaped("rounds", dtypes=("int64",))]
    loss_curve: Annotated[Array, Shaped("rounds")]
    validation_loss_curve: Annotated[Array, Shaped("rounds")]
    importances: Annotated[Array | None, Shaped("columns")] = None

    def check(self) -> None:
        if self.recipe is None:
            raise ValueError("an ensemble needs a recipe")
        levels, width = self.recipe.levels, self.embeddings.shape[2]
        if (
            sum(self.slots.tolist()) != len(self.knots)
            or (self.slots < 2).any()
            or ((levels > 0) & (self.slots != levels + 1)).any()
            or width != _core.MlpEnsemble.CHANNELS
            or ((self.channels < 1) | (self.channels > width)).any()
        ):
            raise ValueError("the embeddings do not match the columns")
        shapes = [coef.shape[1:] for coef in self.coefs]
        if not shapes or shapes != list(pairwise(self.sizes)):
            raise ValueError(f"coefs of shapes {shapes} do not join layers of {self.sizes}")

    @property
    def sizes(self) -> list[int]:
        """Those of a member's inputs, hidden layers and outputs."""
        return [int(self.channels.sum()), *(bias.shape[1] for bias in self.intercepts)]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.is_single else np.float64)

    @property
    def target_scaling(self) -> tuple[Array, Array] | None:
        return None

    def pack(self, call: Call) -> _core.MlpEnsemble:
        members, layers = len(self.embeddings), zip(self.coefs, self.intercepts, strict=True)
        parts = [part.reshape(members, -1) for layer in layers for part in layer]
        columns = self.inputs.recipe.levels.tolist(), self.slots.tolist(), self.channels.tolist()
        weights = self.embeddings.ravel(), np.concatenate(parts, axis=1).ravel()
        return _core.MlpEnsemble(columns, self.knots, weights, self.sizes, self.target_scaling)

    def summary(self) -> dict[str, Any]:
        return {"n_members": len(self.embeddings), "n_steps": int(self.step_curve.max(initial=0))}


class EnsembleClassifierModel(EnsembleModel, Classifier):
    row_methods = ("predict", "predict_proba", "predict_log_proba")

    def check(self) -> None:
        super().check()
        if len(self.classes) != self.sizes[-1]:
            raise ValueError(f"{len(self.classes)} classes do not match {self.sizes[-1]} outputs")

    def decide(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.inputs.by_coded_rows(X, self.engine(call).decisions, call)

    def predict_proba(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.inputs.by_coded_rows(X, self.engine(call).values, call)

    def predict_log_proba(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.inputs.by_coded_rows(X, self.engine(call).log_probabilities, call)


class EnsembleRegressorModel(EnsembleModel, Calibrated):
    target_offset: Annotated[Array, Shaped("outputs")]
    target_scale: Annotated[Array, Shaped("outputs")]
    flat_output: Flag

    def check(self) -> None:
        super().check()
        if self.flat_output and self.sizes[-1] != 1:
            raise ValueError("several outputs cannot be flat")

    @property
    def target_scaling(self) -> tuple[Array, Array]:
        return self.target_offset, self.target_scale

    def predict(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.shaped(self.inputs.by_coded_rows(X, self.engine(call).values, call))

    def means(self, coded: Array, call: Call) -> Array:
        return self.engine(call).values(coded, call)

    def shaped(self, outputs: Array) -> Array:
        return outputs.reshape(-1) if self.flat_output else outputs
