#!/usr/bin/env python3
"""Makes a wheel that carries the libraries it needs, with their licence notices."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 30_000_000  # About half of it is for the server, with gRPC and the libraries of TLS.


def run_module(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *words], check=True)


def debian_package(carried: Path) -> str:
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", carried.name)  # auditwheel adds a hash.
    owner = subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True)
    return owner.split(":")[0]


def add_notices(tree: Path) -> None:
    (folder,) = tree.glob("*.dist-info/licenses/third-party")
    texts = {path.read_text("utf-8") for path in folder.iterdir()}
    for package in map(debian_package, sorted(tree.glob("tenon.libs/*"))):
        text = Path("/usr/share/doc", package, "copyright").read_text("utf-8")
        if text not in texts:
            texts.add(text)
            (folder / f"{package}.txt").write_text(text, "utf-8")

    # Debian's notices refer to the common licences, and do not repeat them.
    for path in set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", "\n".join(texts))):
        if (licence := Path(path)).exists():
            (folder / f"{licence.name}.txt").write_bytes(licence.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the wheel goes")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as name:
        plain, repaired, unpacked = (Path(name, step) for step in ("plain", "repaired", "unpacked"))
        keep_objects = f"--config-settings=build-dir={ROOT / 'build-wheel'}"
        run_module("pip", "wheel", "--quiet", "--no-deps", keep_objects, "-w", plain, ROOT)
        run_module("auditwheel", "repair", "-w", repaired, *plain.iterdir())
        (wheel,) = repaired.iterdir()
        run_module("wheel", "unpack", "-d", unpacked, wheel)
        (tree,) = unpacked.iterdir()
        add_notices(tree)
        run_module("wheel", "pack", "-d", folder, tree)
    if (size := (folder / wheel.name).stat().st_size) > MOST_BYTES:
        sys.exit(f"{wheel.name} has {size:,} bytes, which is more than {MOST_BYTES:,}")


if __name__ == "__main__":
    main()
