"""The migration from format 1, whose fields were an estimator's attributes."""

from typing import Any

from classicnets.core import registry
from classicnets.core.model import Model
from classicnets.core.state import State
from classicnets.jobs.descriptions import assembled

# Any other name only loses its underscores.
_RENAMED = {
    "n_features_in_": "n_features",
    "feature_names_in_": "feature_names",
    "_curve": "spread_curve",
    "labels_": "training_units",
    "t_": "rows_seen",
    "_losses": "loss_curve",
    "_validation": "validation_curves",
}


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    """Format 2's content. Values are written alike in both."""
    name, parameters, state = (content["model"][key] for key in ("class", "parameters", "state"))
    fields = {_RENAMED.get(field, field.strip("_")): value for field, value in state.items()}
    if name == "TableModel":
        network = migrated(fields.pop("estimator"))
        return network | {"table": fields | parameters}
    kinds = {kind.class_name: kind.name for kind in registry.KINDS}
    return {"kind": kinds.get(name, name), "parameters": parameters, "model": fields}


def with_recipe(model: Model, table: State) -> tuple[Model, State]:
    """A decoded table's columns become a recipe. Its network was fitted on their features."""
    columns = table.pop("columns")
    model, fields = assembled(model, columns)
    # For a map, "error" let gaps pass.
    missing = "pass" if model.takes_gaps and table["missing"] == "error" else table["missing"]
    return model, table | fields | {"missing": missing}
