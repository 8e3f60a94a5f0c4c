#!/usr/bin/env python3
"""Writes the tables of docs/performance.md, its chart and the README's summary of it, from the
results of `./dev bench`.

A table goes between `<!-- NAME -->` and `<!-- end -->`. One that was not measured is left alone.
"""

import argparse
import json
import operator
import re
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]

Row = dict[str, Any]

# One set of colours, which has enough contrast on both white and near-black.
INK = "#768390"
COLORS = {
    "Tenon": "#e8702a",
    "OpenVINO": "#4a8fd4",
    "ONNX Runtime": "#4fa89b",
    "LiteRT": "#a07cc5",
    "TensorFlow": "#8d96a0",
}
LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH = 136, 346, 250
TOP, BAR_PITCH, GROUP_GAP = 92, 14, 16

HEADLINE_MODELS = {
    "resnet50_trained": "ResNet-50",
    "mobilenet_v2": "MobileNetV2",
    "efficientnet_b0": "EfficientNet-B0",
    "minilm": "MiniLM-L6",
    "lstm": "A two-layer LSTM",
}
TRAINED_MODELS = {
    "resnet50_trained": "ResNet-50",
    "minilm": "MiniLM-L6, 128 tokens",
    "minilm_short": "MiniLM-L6, 16 tokens",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def cell(column: str, value: Any) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, str):
        return f"`{value}`" if re.fullmatch(r"[a-z0-9_]+", value) else value
    if isinstance(value, int):
        return f"{value:,}"
    if column == "Ratio":
        return f"**{value:.2f}**"
    return f"{value:.0f}" if column.startswith("%") else number(value)


def table(rows: list[Row]) -> str:
    lines = [" | ".join(rows[0]), *(" | ".join(map(cell, row, row.values())) for row in rows)]
    title, *body = (f"| {line} |" for line in lines)
    return "\n".join([title, "|---" + "|--:" * (len(rows[0]) - 1) + "|", *body])


def machine_text(machine: Row) -> str:
    peers = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return (
        f"Measured on {machine['processor']} with {machine['instructions']}, where one core peaks "
        f"at {machine['peak_gflops']:.0f} GFLOP/s.\nThe peers are {peers}.\n"
        f"The options were `{machine['options']}`."
    )


def headline(results: Row) -> str:
    """The ratios of a few well-known models."""

    def ratios(name: str, model: str, ratio: Callable[[Row], float]) -> str:
        rows = [row for row in results[name] if row["Model"] == model]
        return ", ".join(f"{ratio(row):.1f}\N{MULTIPLICATION SIGN}" for row in rows)

    best_peer = operator.itemgetter("Ratio")
    rows = [
        {
            "Model": title,
            "Speed against TensorFlow": ratios("speed", m, lambda r: r["TensorFlow"] / r["Tenon"]),
            "Speed against the best peer": ratios("speed", m, best_peer),
            "First result": ratios("start", m, best_peer),
            "Memory": ratios("growth", m, best_peer),
        }
        for m, title in HEADLINE_MODELS.items()
    ]
    machine = results["machine"]
    return f"{table(rows)}\n\nMeasured on {machine['processor']} with {machine['instructions']}."


def precisions(results: Row) -> str:
    """The trained models on one thread, at each precision."""

    def summary(name: str, model: str) -> str:
        row = next(r for r in results[name] if r["Model"] == model and r["Threads"] == 1)
        error = f", error {row['Error']:.1f}%" if "Error" in row else ""
        return f"{number(row['Tenon'])} ms, {row['Ratio']:.2f}\N{MULTIPLICATION SIGN}{error}"

    columns = {"float32": "speed", "bfloat16": "bfloat16", "int8": "int8"}
    return table(
        [
            {"Model": title} | {column: summary(name, model) for column, name in columns.items()}
            for model, title in TRAINED_MODELS.items()
        ]
    )


def is_complete(rows: list[Row]) -> bool:
    """Whether a table has every peer, and the models that the README names."""
    models = {row["Model"] for row in rows}
    return models >= HEADLINE_MODELS.keys() and rows[0].keys() >= COLORS.keys()


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes and " "}{attributes}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, runtime: str) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR_PITCH - 3}"'
    return f'<rect {place} rx="2" fill="{COLORS[runtime]}"/>'


def bars(row: Row, runtimes: list[str], left: int, top: int) -> list[str]:
    """Their lengths are speeds, as shares of the fastest runtime's."""
    times = {runtime: row[runtime] for runtime in runtimes if row[runtime] is not None}
    shapes = []
    for runtime, time in times.items():
        y, width = top + runtimes.index(runtime) * BAR_PITCH, BAR_WIDTH * min(times.values()) / time
        label = f"{number(time)} ms" if time >= 0.1 else f"{number(1e3 * time)} µs"
        style = f' font-weight="600" fill="{COLORS[runtime]}"' if runtime == "Tenon" else ""
        shapes.append(bar(left, y, width, runtime))
        shapes.append(text(left + width + 6, y + 10, label, f'font-size="11"{style}'))
    return shapes


def chart(rows: list[Row]) -> str:
    """A line of panels for each model, and a column for each number of threads."""
    models = list(dict.fromkeys(row["Model"] for row in rows))
    thread_counts = sorted({row["Threads"] for row in rows})
    runtimes = [runtime for runtime in COLORS if runtime in rows[0]]
    pitch = len(runtimes) * BAR_PITCH + GROUP_GAP
    lefts = {count: LABEL_WIDTH + i * PANEL_WIDTH for i, count in enumerate(thread_counts)}
    tops = {model: TOP + i * pitch for i, model in enumerate(models)}

    title = "Speed in float32, with the time of one run. Longer is faster."
    shapes = [f"<title>{title}</title>", text(LABEL_WIDTH, 20, title, 'font-size="15"')]
    x = LABEL_WIDTH
    for runtime in runtimes:
        shapes += [bar(x, 36, BAR_PITCH - 3, runtime), text(x + 17, 46, runtime)]
        x += 44 + 7 * len(runtime)
    for count, left in lefts.items():
        heading = "1 thread" if count == 1 else f"{count} threads"
        shapes.append(text(left, TOP - 12, heading, 'font-weight="600"'))
    for model, top in tops.items():
        middle = top + (pitch - GROUP_GAP) / 2 + 3
        shapes.append(text(LABEL_WIDTH - 12, middle, model, 'text-anchor="end"'))
    for row in rows:
        shapes += bars(row, runtimes, lefts[row["Threads"]], tops[row["Model"]])

    width, height = LABEL_WIDTH + max(2, len(lefts)) * PANEL_WIDTH, TOP + len(models) * pitch
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{INK}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=ROOT / "build/bench/results.json")
    parser.add_argument("--root", type=Path, default=ROOT, help="the folder of the README")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())

    contents = {name: table(rows) for name, rows in results.items() if name != "machine"}
    if "machine" in results:
        contents["machine"] = machine_text(results["machine"])
    if all(name in results and is_complete(results[name]) for name in ("speed", "start", "growth")):
        contents["headline"] = headline(results)
    if all(
        {row["Model"] for row in results.get(name, []) if row["Ratio"]} >= TRAINED_MODELS.keys()
        for name in ("speed", "bfloat16", "int8")
    ):
        contents["precisions"] = precisions(results)

    def fill(place: re.Match[str]) -> str:
        name = place[1]
        if name not in contents:
            print(f"The table {name} was not measured, and is left as it was.")
            return place[0]
        return f"<!-- {name} -->\n{contents[name]}\n\n<!-- end -->"

    for page in (arguments.root / "README.md", arguments.root / "docs/performance.md"):
        filled = re.sub(r"(?s)<!-- (\w+) -->\n.*?<!-- end -->", fill, page.read_text("utf-8"))
        page.write_text(filled, "utf-8")
    if "speed" in results:
        (arguments.root / "docs/performance.svg").write_text(chart(results["speed"]), "utf-8")


if __name__ == "__main__":
    main()
