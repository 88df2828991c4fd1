"""What the figures are called, and what they say against a model, in words."""

import math
from collections import Counter
from typing import Any, TypeAlias

from classicnets.core.words import counted
from classicnets.tables.names import listed

Report: TypeAlias = dict[str, Any]

# That of the intervals that are measured.
COVERAGE = 0.9
# Those that the constant answer has too.
FIGURES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "log_loss": "Log loss",
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "interval_coverage": f"Coverage of {COVERAGE:.0%} intervals",
    "interval_width": f"Mean width of {COVERAGE:.0%} intervals",
}

# The standard errors by which a lead must exceed what answers blind to the rows would get.
_SURE = 3.0
# In fewer rows even a good model's lead could be chance.
_FEWEST_ROWS = 20
# A shortfall in coverage that is worth a sentence.
_SHORTFALL = 0.03
_MOST_NAMED = 5


def figure_name(key: str) -> str:
    return FIGURES.get(key) or key.replace("_", " ").capitalize()


def on_classes(
    report: Report, rows: Counter[str], answered: Counter[str], untrained: Counter[str]
) -> list[str]:
    """`rows` counts the true labels, and `answered` the model's."""
    if len(rows) == 1:
        said = [f"Every row has the label {next(iter(rows))!r}, so nothing can beat that answer."]
    else:
        said = _against_commonest(report, rows, answered)
    ignored = {label: count for label, count in rows.items() if not answered[label]}
    if never := Counter(ignored) - untrained:
        said.append(f"The model never answers {_named(never)}, the label of {_rows(never)}.")
    if untrained:
        left_out = ", and are left out of the log loss and AUC" * (report["log_loss"] is not None)
        said.append(
            f"The model was not trained on {_named(untrained)}, the label of {_rows(untrained)}. "
            f"Such rows count as wrong{left_out}."
        )
    if count := report.get("unanswered"):
        said.append(f"The model gives no answer for {_rows(count)}. Such rows count as wrong.")
    return said


def _against_commonest(report: Report, rows: Counter[str], answered: Counter[str]) -> list[str]:
    baseline, total = report["baseline"], report["rows"]
    constant = f"the constant answer, {baseline['answer']!r}"
    ranks = _ranks(report, rows)
    if ranks and len(answered) == 1:
        return [
            f"The model's answers are no better than {constant}. Its probabilities do rank the "
            f"rows (AUC {report['auc']:.3g}), so they may serve with a threshold of your own."
        ]
    if not (ranks or _answers_well(report, rows, answered)):
        leads = any(report[key] > baseline[key] for key in ("accuracy", "balanced_accuracy"))
        return [_no_better(constant, total, leads=leads)]
    said = []
    if report["accuracy"] <= baseline["accuracy"]:
        others = "balanced accuracy" + " and AUC" * (report["auc"] is not None)
        said.append(
            f"The model tells the classes apart, but its accuracy does not exceed that of "
            f"{constant}. Judge it by its {others}."
        )
    if report["log_loss"] is not None and report["log_loss"] > baseline["log_loss"] > 0:
        said.append(
            "The model's probabilities have a higher log loss than the classes' shares, so do not "
            "read them as chances."
        )
    return said


def _answers_well(report: Report, rows: Counter[str], answered: Counter[str]) -> bool:
    """By accuracy or balanced accuracy. Each lead is less half a row, since hits are whole."""
    total, chance, classes = report["rows"], report["baseline"]["accuracy"], len(rows)
    if report["accuracy"] - chance - 0.5 / total > _SURE * math.sqrt(chance * (1 - chance) / total):
        return True
    # Blind answers hit a class's rows as often as they name that class.
    shares = {label: answered[label] / total for label in rows}
    variance = math.fsum(share * (1 - share) / rows[label] for label, share in shares.items())
    lead = classes * report["balanced_accuracy"] - 1 - 0.5 / min(rows.values())
    return lead > _SURE * math.sqrt(variance)


def _ranks(report: Report, rows: Counter[str]) -> bool:
    """By the variance of the Mann-Whitney statistic. Two classes have one statistic."""
    if report["auc"] is None:
        return False
    total = report["rows"]
    variance = math.fsum((total + 1) / (12 * own * (total - own)) for own in rows.values())
    return report["auc"] - 0.5 > _SURE * math.sqrt(variance / (len(rows) * (len(rows) - 1)))


def on_values(report: Report, rows: int) -> list[str]:
    said = []
    for own in report.get("targets", [report]):
        which = f" for {own['name']!r}" if "name" in own else ""
        mean, r2 = own["baseline"]["answer"], own["r2"]
        if r2 is None:
            said.append(f"Every row has {mean:.6g}{which}, so nothing can beat that answer.")
        # R² is at most the squared correlation, whose variance for blind answers is 1 / rows.
        elif r2 * rows <= _SURE**2:
            said.append(_no_better(f"the constant answer{which}, {mean:.6g}", rows, leads=r2 > 0))
        error = math.sqrt(COVERAGE * (1 - COVERAGE) / rows)
        if (held := own.get("interval_coverage", 1)) < COVERAGE - max(_SURE * error, _SHORTFALL):
            said.append(f"The {COVERAGE:.0%} intervals{which} hold only {held:.0%} of these rows.")
    return said


def _no_better(constant: str, rows: int, *, leads: bool) -> str:
    if leads and rows < _FEWEST_ROWS:
        return f"There are too few rows to tell whether the model beats {constant}."
    chance = f" On {_rows(rows)}, a lead so small could be chance." * leads
    return f"The model is no better than {constant}.{chance}"


def _named(counts: Counter[str]) -> str:
    return listed(sorted(counts, key=lambda label: (-counts[label], label)), _MOST_NAMED)


def _rows(count: int | Counter[str]) -> str:
    count = count if isinstance(count, int) else count.total()
    return counted(count, "row")
