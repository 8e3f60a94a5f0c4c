"""Shows the memory that each model's activations take, with and without buffer reuse, and
checks that scoring a table takes no more as the table grows."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from compare import write_missing_models
from workload import BATCH_SIZES, TENON, Workload, print_row


def show_activations() -> None:
    print("The activations of one warm run of the frozen graph, in megabytes.\n")
    print_row("model", "held", "no reuse", "share")
    for name in BATCH_SIZES:
        workload = Workload.named(name)
        options = ["--json", "--input", str(workload.input)]
        report = json.loads(subprocess.check_output([TENON, "bench", workload.frozen, *options]))
        held, whole = report["activation_bytes"], report["activation_bytes_without_reuse"]
        print_row(name, held / 1e6, whole / 1e6, f"{held / whole:.0%}")


def peak_of_scoring(rows: int, folder: Path) -> float:
    """In megabytes, for the demo's model on rows of an id and 64 numbers."""
    model = Path(__file__).parents[1] / "examples/demo/digits.pb"
    table, scores, peak = folder / "table.csv", folder / "scores.csv", folder / "peak"
    lines = [",".join(map(str, row)) for row in np.random.default_rng(0).integers(0, 2, (100, 64))]
    with table.open("w") as file:
        file.write("id," + ",".join(f"image_{i}" for i in range(64)) + "\n")
        file.writelines(f"{row},{lines[row % len(lines)]}\n" for row in range(rows))
    # A child of this process would count this one's memory as its own; one of `time` does not.
    measure = ["time", "--format=%M", f"--output={peak}"]
    options = ["--input", str(table), "--keep", "id", "--save", str(scores)]
    report = subprocess.check_output([*measure, TENON, "run", model, *options], text=True)
    if f"{rows:,} rows" not in report:
        raise SystemExit(f"Tenon did not score every row: {report}")
    return int(peak.read_text()) * 1024 / 1e6


def check_tables() -> None:
    print("\nThe peak memory of scoring a CSV file, in megabytes.\n")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (peak_of_scoring(rows, Path(folder)) for rows in (100_000, 1_000_000))
    print_row("100,000 rows", small)
    print_row("1,000,000 rows", large)
    if large > 1.2 * small:
        raise SystemExit("Memory grows with the table")


def main() -> None:
    write_missing_models(list(BATCH_SIZES))
    show_activations()
    check_tables()


if __name__ == "__main__":
    main()
