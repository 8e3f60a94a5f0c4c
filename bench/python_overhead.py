"""What Python adds: to a call of the smallest benchmark model, and to the start of a program."""

import os
import statistics
import subprocess
import sys
import timeit

from preparation import write_missing_models
from report import print_row
from tenon_timers import time_tenon
from workload import BUILD, Workload

ROUNDS = 9
CALLS = 2000
IMPORT = "import time, numpy; t = time.perf_counter(); import tenon; print(time.perf_counter() - t)"


def call_microseconds(workload: Workload) -> float:
    import tenon

    model = tenon.load(workload.saved_model, threads=1)
    ((key, value),) = workload.inputs().items()
    (result,) = model(value).values()
    workload.check(result, "Python")
    timer = timeit.Timer(f"model({key}=value)", globals={"model": model, "value": value})
    return statistics.median(timer.repeat(ROUNDS, CALLS)) / CALLS * 1e6


def import_milliseconds() -> float:
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return float(subprocess.check_output([sys.executable, "-c", IMPORT], env=environment)) * 1e3


def main() -> None:
    sys.path.insert(0, str(BUILD / "python"))
    write_missing_models(["mlp"])
    workload = Workload.named("mlp")
    rounds = [
        (
            time_tenon(workload, workload.saved_model, 1).milliseconds * 1e3,
            call_microseconds(workload),
        )
        for _ in range(3)
    ]
    native, python = map(min, zip(*rounds, strict=True))
    print_row("microseconds", "C++", "Python", "overhead")
    print_row("mlp", native, python, python - native)
    imports = statistics.median(import_milliseconds() for _ in range(ROUNDS))
    print(f"\nimport tenon takes {imports:.1f} ms after NumPy")


if __name__ == "__main__":
    main()
