"""Draw docs/images/speed.png from the table in docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SHOWN = {
    "PNN scoring, letter": r"PNN, letter",
    "PNN scoring, MNIST": r"PNN, MNIST",
    "MLP training, 16-100-26": r"MLP training, letter",
    "MLP training, 784-256-10": r"MLP training, MNIST",
    "MLP training, 256-2048-2048-10": r"MLP training, dense rows: 256-2048",
    "MLP scoring, 16-100-26": r"MLP scoring, letter.*rows",
    "MLP scoring, 784-256-10": r"MLP scoring, MNIST.*rows",
    "MLP scoring, a mixed frame": r"Flights, MLP.*frame",
    "Map winners": r"SOM winners, patches",
    "Map winners, few features": r"SOM winners, magic.*30 × 30",
    "Map batch training": r"SOM batch training, patches",
    "Hamming, 64 bits": r"Hamming, 64 bits",
    "Hamming, 256 bits": r"Hamming, 256 bits",
    "Hamming, a small radius": r"Hamming, radius 4 among 1,000,000",
}


def main() -> None:
    page = (DOCS / "performance.md").read_text("utf-8")
    rows = [re.findall(rf"^\| {start}.*", page, re.M)[0].split(" | ") for start in SHOWN.values()]
    ratios = [float(row[5].strip("*×")) for row in rows]
    peers = [re.split(r" \d", row[4])[0] for row in rows]
    figure = Figure((7, 4.4), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(SHOWN), ratios, color="#0072b2")
    axes.bar_label(
        bars, [f"{r:.1f}× {peer}" for r, peer in zip(ratios, peers, strict=True)], padding=4
    )
    axes.set(xlabel="Speed over the fastest peer", xlim=(0, 1.45 * max(ratios)))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
