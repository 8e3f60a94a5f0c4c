"""Times the incremental evaluator: a full run, the first edit of a cell, and a new formula.

A full run is a read after all the inputs have changed, once everything is prepared. An edit is the
assignment of an input that was never edited alone, and the read after it.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from report import Row, print_table, save
from workload import BUILD

ROUNDS = 9


def balance(inputs: list[Any]) -> Any:
    """Each cell depends on all before it."""
    total = inputs[0]
    for x in inputs[1:]:
        total = total * 1.0001 + x
    return total


def sheet(inputs: list[Any]) -> Any:
    """A formula for each input, and a tree of sums."""
    cells = [x * 1.2 for x in inputs]
    while len(cells) > 1:
        cells = [sum(cells[i + 1 : i + 2], cells[i]) for i in range(0, len(cells), 2)]
    return cells[0]


# Each with the number of its inputs, and their shape.
GRAPHS: dict[str, tuple[Callable[[list[Any]], Any], int, tuple[int, ...]]] = {
    "chain": (balance, 3000, ()),
    "chain of arrays": (balance, 300, (4096,)),
    "sheet": (sheet, 22_500, ()),
}


def milliseconds(action: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - start) * 1e3


def measure(name: str) -> Row:
    import tenon

    build, count, shape = GRAPHS[name]
    graph = tenon.Graph()
    inputs = [graph.input(f"x{i}", "float32", shape) for i in range(count)]
    result = build(inputs)
    row: Row = {"Graph": name, "Nodes": len(graph.nodes())}
    evaluator = tenon.Evaluator(result, threads=1)
    ones = np.ones(shape, np.float32)

    def full_run() -> float:
        for x in inputs:
            evaluator[x] = ones
        return milliseconds(evaluator.evaluate)

    def edit(x: Any) -> None:
        evaluator[x] = 2 * ones
        evaluator.evaluate()

    row["First run"] = full_run()
    # They take turns, so that a slow spell of the machine falls on all of them.
    rounds = [
        (full_run(), milliseconds(edit, inputs[i]), milliseconds(edit, inputs[count // 2 + i]))
        for i in range(ROUNDS)
    ]
    row["Full run"], row["Edit first"], row["Edit middle"] = np.median(rounds, axis=0).tolist()
    row["New formula"] = statistics.median(
        milliseconds(lambda x: evaluator[result * 2 + x], x) for x in inputs[:ROUNDS]
    )
    row["Edit / full"] = max(row["Edit first"], row["Edit middle"]) / row["Full run"]
    return row


def main() -> None:
    sys.path.insert(0, str(BUILD / "python"))
    save("edits", print_table("Milliseconds", map(measure, GRAPHS)))


if __name__ == "__main__":
    main()
