"""`python -m benchmarks.chart` draws the README's table of ratios as docs/speed.svg."""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]


def draw() -> None:
    rows = re.findall(r"^\| (.+) \| (.+) \| ([\d.]+) \|$", (ROOT / "README.md").read_text(), re.M)
    figure = Figure(figsize=(8, 0.7 + 0.34 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [f"{job}, against {peer}" for job, peer, _ in rows]
    bars = axes.barh(names, [float(ratio) for *_, ratio in rows], 0.65, color="#0072b2")
    axes.bar_label(bars, [ratio for *_, ratio in rows], padding=3)
    axes.axvline(1, color="#d55e00", linestyle=":")
    axes.set_xlabel("times as fast; the dotted line is the peer")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.hashsalt": "zoo"}):
        figure.savefig(ROOT / "docs/speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw()
