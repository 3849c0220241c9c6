"""Draws the headline chart from saved results. It runs in the peers' virtualenv, given the two paths."""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PANELS = [
    ("queue", "drain", "Drain, tasks/s (more is better)"),
    ("queue", "p50", "Round trip p50, ms (less is better)"),
    ("queue", "submit_many", "Submit many, tasks/s (more is better)"),
    ("waits", "wall", "Waits of 1 s: wall, s (less is better)"),
    ("agent", "loops", "Durable agent loops/s (more is better)"),
    ("tokens", "tokens", "Tokens/s to a WebSocket (more is better)"),
]


def draw(results: Path, chart: Path) -> None:
    saved = json.loads(results.read_text())
    matplotlib.rcParams.update({"font.size": 9, "svg.hashsalt": "bench"})
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    for axes, (section, key, title) in zip(figure.subplots(3, 2).flat, PANELS, strict=True):
        figures = saved["sections"][section]["raw"]["best"][key]
        names = [name.replace("`", "").replace("Channels, ", "Channels,\n") for name in figures]
        colours = ["#0c6b4f" if name.startswith("Fleet") else "#a9b1ba" for name in names]
        bars = axes.barh(names, list(figures.values()), color=colours)
        axes.bar_label(bars, fmt=lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}", padding=3)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(f"One worker process each. {saved['machine']}.", fontsize=8, color="#57606a")
    figure.savefig(chart, metadata={"Date": None})


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:]))
