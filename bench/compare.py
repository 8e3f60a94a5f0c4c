"""Times Tenon beside its peers, and checks every result.

The runtimes take turns, so that a busy spell on the machine falls on all of them. Each is given
its best round's median.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from peers import PEERS, time_peer
from workload import BATCH_SIZES, Workload, print_row, time_tenon

THREAD_COUNTS = (1, 2)


def write_missing_models(names: list[str]) -> None:
    if missing := [name for name in names if not Workload.named(name).is_written()]:
        generator = Path(__file__).with_name("models.py")
        subprocess.run([sys.executable, generator, *missing], check=True)


def time_round(workload: Workload, threads: int) -> list[float]:
    """Tenon on the frozen graph and on the SavedModel, then each peer."""
    forms = (workload.frozen, workload.saved_model)
    times = [time_tenon(workload, model, threads).milliseconds for model in forms]
    return times + [time_peer(peer, workload, threads) for peer in PEERS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(BATCH_SIZES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    names = arguments.models or list(BATCH_SIZES)
    if unknown := [name for name in names if name not in BATCH_SIZES]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(BATCH_SIZES)}")
    write_missing_models(names)

    print("Milliseconds per run. A speed-up is the peer's time over Tenon's on the frozen graph.\n")
    peer_titles = [title for peer in PEERS for title in (peer, "speed-up")]
    print_row("model", "threads", "frozen", "SavedModel", "saved/frozen", *peer_titles)
    for name in names:
        for threads in THREAD_COUNTS:
            rounds = [time_round(Workload.named(name), threads) for _ in range(arguments.rounds)]
            frozen, saved, *peers = map(min, zip(*rounds, strict=True))
            peer_cells = [cell for time in peers for cell in (time, f"{time / frozen:.2f}x")]
            print_row(name, threads, frozen, saved, f"{saved / frozen:.2f}", *peer_cells)


if __name__ == "__main__":
    main()
