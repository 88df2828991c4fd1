"""Pictures of a network's quality. Each says which rows it shows."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from classicnets.jobs.quality import Trial
from classicnets.toolkits.drawing import style
from classicnets.toolkits.drawing.panels import Panel

_MOST_BARS = 20


def panels(trial: Trial) -> list[Panel]:
    report = trial.report
    if "rmse" in report:
        suited = [_predicted]
    elif "calibration" in report:
        suited = [_roc] * (report["auc"] is not None) + [_calibration]
    else:
        suited = [_recalls] * ("classes" in report)
    return [partial(panel, trial) for panel in suited]


def _predicted(trial: Trial, *, ax: Axes) -> Axes:
    (truth, given), names, report = trial.measures.sample(), trial.measures.names, trial.report
    dots = [
        ax.scatter(truth[:, at], given[:, at], 10, [colour], alpha=0.6, linewidths=0)
        for at, colour in enumerate(style.colours(len(names)))
    ]
    _diagonal(ax, truth[0, 0])
    ax.locator_params(nbins=5)
    if 1 < len(names) <= len(style.PALETTE):
        style.legend(ax, dots, names, inside="upper left")
    style.name_axes(ax, [names[0] if len(names) == 1 else "target", "prediction"])
    figure = "" if report["r2"] is None else f": R² {report['r2']:.3f}"
    return _titled(ax, f"Predicted against true{figure}", trial)


def _roc(trial: Trial, *, ax: Axes) -> Axes:
    curves, areas = trial.measures.roc(), {c["label"]: c["auc"] for c in trial.report["classes"]}
    if len(curves) > len(style.PALETTE):
        for curve in curves.values():
            ax.plot(*curve, color=style.BLUE, lw=0.8, alpha=0.5)
    else:
        # A class has the colour that it has in the other pictures.
        colours = dict(zip(areas, style.colours(len(areas)), strict=True))
        lines = [ax.plot(*curve, color=colours[label])[0] for label, curve in curves.items()]
        names = [f"{style.shortened(label, 24)}: {areas[label]:.3f}" for label in curves]
        style.legend(ax, lines, names, inside="lower right")
    _diagonal(ax, 0)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    which = "ROC of each class: mean" if len(curves) > 1 else "ROC:"
    return _titled(ax, f"{which} AUC {trial.report['auc']:.3f}", trial)


def _calibration(trial: Trial, *, ax: Axes) -> Axes:
    bins, labels = trial.report["calibration"], trial.measures.labels
    rows, claimed, shares = np.array(
        [[b[k] for b in bins] for k in ("rows", "probability", "share")]
    )
    # Wilson's interval, which has a width even where all the rows agree.
    middle = (shares * rows + 2) / (rows + 4)
    reach = 2 * np.sqrt(rows * shares * (1 - shares) + 1) / (rows + 4)
    ax.vlines(claimed, middle - reach, middle + reach, color=style.BLUE, alpha=0.35)
    ax.scatter(claimed, shares, 12 + 120 * rows / rows.sum(), style.BLUE, linewidths=0)
    _diagonal(ax, 0)
    ax.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))
    what = style.shortened(labels[1], 24) if len(labels) == 2 else "the likeliest class"
    style.name_axes(ax, [f"probability of {what}", "share that came true"])
    return _titled(ax, f"Calibration: log loss {trial.report['log_loss']:.3g}", trial)


def _recalls(trial: Trial, *, ax: Axes) -> Axes:
    present = [each for each in trial.report["classes"] if each["rows"]]
    shown = sorted(present, key=lambda each: -each["rows"])[:_MOST_BARS]
    style.bars(ax, [each["label"] for each in shown], [each["recall"] for each in shown])
    some = f" of the {len(shown)} commonest classes" * (len(shown) < len(present))
    ax.set(xlim=(0, 1), xlabel=f"recall{some}")
    return _titled(ax, f"Accuracy {trial.report['accuracy']:.3f}", trial)


def _diagonal(ax: Axes, through: float) -> None:
    ax.axline((through, through), slope=1, color=style.INK, lw=0.8, ls="--")


def _titled(ax: Axes, title: str, trial: Trial) -> Axes:
    ax.set_title(f"{title}\n{trial.report['rows']:,} {trial.rows.removeprefix('the ')}", size=11)
    return ax
