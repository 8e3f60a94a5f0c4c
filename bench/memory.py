"""Shows the memory that each model's activations take, with and without buffer reuse."""

import json
import subprocess

from preparation import write_missing_models
from report import print_row
from workload import BATCH_SIZES, TENON, Workload


def main() -> None:
    write_missing_models(list(BATCH_SIZES))
    print("The activations of one warm run of the frozen graph, in megabytes.\n")
    print_row("model", "held", "no reuse", "share")
    for name in BATCH_SIZES:
        workload = Workload.named(name)
        options = ["--json", *workload.input_flags()]
        report = json.loads(subprocess.check_output([TENON, "bench", workload.frozen, *options]))
        held, whole = report["activation_bytes"], report["activation_bytes_without_reuse"]
        print_row(name, held / 1e6, whole / 1e6, f"{held / whole:.0%}")


if __name__ == "__main__":
    main()
