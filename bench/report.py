"""Prints tables as they are measured, and saves them for tools/write_performance_page.py."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from workload import BUILD

RESULTS = BUILD / "bench/results.json"

# A line of a table, by column.
Row = dict[str, Any]


def print_row(*cells: object) -> None:
    """Times are in milliseconds, and show at least three digits."""

    def text(cell: object) -> str:
        if cell is None:
            return "-"
        if isinstance(cell, float):
            return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print(f"{cells[0]:<17}" + "".join(f"{text(cell):>13}" for cell in cells[1:]), flush=True)


def print_table(title: str, rows: Iterable[Row]) -> list[Row]:
    """Prints each row as soon as it comes, and returns them all."""
    printed: list[Row] = []
    for row in rows:
        if not printed:
            print(f"\n{title}.\n")
            print_row(*row)
        print_row(*row.values())
        printed.append(row)
    return printed


def save(name: str, content: Row | list[Row], path: Path = RESULTS) -> None:
    """Replaces one entry of the results, unless nothing was measured."""
    if content:
        results = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(results | {name: content}, indent=1) + "\n")
