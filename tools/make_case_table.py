"""Writes src/codecs/case_table.inc from the Unicode data of the Python that runs it."""

import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).parents[1] / "src/codecs/case_table.inc"


@dataclass
class Run:
    """Every `step`th code point from `first` to `last` moves by `shift`."""

    first: int
    last: int
    step: int
    shift: int

    def extend(self, code: int, shift: int) -> bool:
        steps = (1, 2) if self.first == self.last else (self.step,)
        if shift != self.shift or code - self.last not in steps:
            return False
        self.step, self.last = code - self.last, code
        return True


def array(element: str, name: str, rows: Iterable[str]) -> str:
    body = textwrap.fill(" ".join(rows), 100, initial_indent="    ", subsequent_indent="    ")
    return f"constexpr {element} {name}[] = {{\n{body}\n}};\n"


def tables(name: str, convert: Callable[[str], str]) -> str:
    runs: list[Run] = []
    expansions = []
    for code in range(sys.maxunicode + 1):
        mapped = [ord(letter) for letter in convert(chr(code))]
        if len(mapped) > 1:
            expansions.append(f"{{{code:#x},{{{','.join(map(hex, mapped))}}}}},")
        elif (shift := mapped[0] - code) and not (runs and runs[-1].extend(code, shift)):
            runs.append(Run(code, code, 1, shift))
    rows = (f"{{{run.first:#x},{run.last:#x},{run.step},{run.shift}}}," for run in runs)
    return array("CaseRun", f"k{name}Runs", rows) + array(
        "CaseExpansion", f"k{name}Expansions", expansions
    )


if __name__ == "__main__":
    TABLE.write_text(
        f"// Unicode {unicodedata.unidata_version}. Written by tools/make_case_table.py.\n"
        + tables("Lower", str.lower)
        + tables("Upper", str.upper)
    )
