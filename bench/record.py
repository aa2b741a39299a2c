"""Puts results into docs/performance.md, and draws the chart from that page's tables.

Run by itself, it only draws the chart again.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tables import Tables, merge, parse, render

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"
CHART = PAGE.with_suffix(".svg")
MARK = "<!-- The benchmark writes everything below. -->\n"
MET, MISSED = "#1f77b4", "#d95f02"


@dataclass(frozen=True)
class Bar:
    work: str
    ratio: float
    goal: float
    missed: bool


def write(results: Tables, keep_others: bool) -> None:
    prose, earlier = PAGE.read_text().split(MARK)
    tables = merge(parse(earlier), results) if keep_others else results
    PAGE.write_text(prose + MARK + render(tables))


def bars_by_back_end(page: str) -> dict[str, list[Bar]]:
    panels = {}
    for title, table in parse(page).items():
        if name := re.match(r"Beside the (?:peers on )?(.*) \(", title):
            ratio, goal = (table.header.index(each) - 1 for each in ("Times as fast", "Goal"))
            # A row that failed has no ratio to draw. Its table says so.
            bars = [
                Bar(
                    work.replace("`", ""),
                    number(row[ratio]),
                    number(row[goal]),
                    "miss" in row[goal],
                )
                for work, row in table.rows.items()
                if row[ratio]
            ]
            if bars:
                panels[name[1][0].upper() + name[1][1:]] = bars
    return panels


def number(cell: str) -> float:
    return float(re.findall(r"[\d.]+", cell)[0])


def draw() -> None:
    panels = bars_by_back_end(PAGE.read_text())
    heights = [len(bars) for bars in panels.values()]
    figure = Figure(figsize=(8, 0.23 * sum(heights) + 2), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True, height_ratios=heights)
    widest = max(bar.ratio for bars in panels.values() for bar in bars)
    for panel, (name, bars) in zip(axes, panels.items(), strict=True):
        draw_panel(panel, name, bars)
    axes[-1].set_xticks((ticks := [0.5, 1, 2, 5, 10, 20, 50, 100]), [f"{tick}x" for tick in ticks])
    axes[-1].set_xlim(0.25, widest * 1.6)
    axes[-1].set_xlabel("Times as fast as the best peer. A tick marks the goal; orange misses it.")
    # Text stays text and ids stay the same, so that the file is small and changes little.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ackline"}):
        figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def draw_panel(panel: Axes, name: str, bars: list[Bar]) -> None:
    works = [bar.work for bar in bars]
    colours = [MISSED if bar.missed else MET for bar in bars]
    panel.barh(works, [bar.ratio - 1 for bar in bars], left=1, color=colours, height=0.65)
    panel.scatter([bar.goal for bar in bars], works, marker="|", color="black", s=120)
    for bar in bars:
        end = max(bar.ratio, 1)
        end = bar.goal if end < bar.goal < end * 1.6 else end
        panel.text(end * 1.06, bar.work, f"{bar.ratio:.3g}x", va="center")
    panel.axvline(1, color="grey", linewidth=0.8)
    panel.set_title(name, loc="left", fontweight="bold")
    panel.set_xscale("log")
    panel.set_ylim(len(bars) - 0.5, -0.5)
    panel.minorticks_off()
    panel.tick_params(left=False)
    panel.spines[["top", "right", "left"]].set_visible(False)


if __name__ == "__main__":
    draw()
