"""tools/write_performance_page.py turns the benchmark's results into the published tables."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from write_performance_page import HEADLINE_MODELS, ROOT, TRAINED_MODELS

FIGURES = {"Tenon": 2.0, "TensorFlow": 9.0, "ONNX Runtime": None, "OpenVINO": 4.0, "LiteRT": 3.0}


def rows(ratio, thread_counts=(2,)):
    settings = [{"Model": m, "Threads": n} for m in HEADLINE_MODELS for n in thread_counts]
    return [setting | FIGURES | {"Ratio": ratio} for setting in settings]


def written(folder, results):
    """The README and the page, after the tool has had these results."""
    (folder / "docs").mkdir()
    pages = ["README.md", "docs/performance.md"]
    for page in pages:
        shutil.copy(ROOT / page, folder / page)
    (folder / "results.json").write_text(json.dumps(results))
    script = ROOT / "tools/write_performance_page.py"
    subprocess.run([sys.executable, script, folder / "results.json", "--root", folder], check=True)
    return [Path(folder, page).read_text("utf-8") for page in pages]


def table(text, name):
    return re.search(rf"(?s)<!-- {name} -->\n(.*?)<!-- end -->", text)[1]


def test_a_run_fills_the_tables_the_chart_and_the_readme(tmp_path):
    machine = {"processor": "a processor", "instructions": "AVX2", "peak_gflops": 99.0}
    machine |= {"versions": {"LiteRT": "2.4"}, "options": "--seconds 3"}
    results = {"speed": rows(1.5, (1, 2)), "start": rows(0.7), "growth": rows(1.2)}
    readme, page = written(tmp_path, results | {"idle": rows(0.5), "machine": machine})

    assert "| `lstm` | 2 | 2.00 | 9.00 | n/a | 4.00 | 3.00 | **0.50** |" in table(page, "idle")
    assert "LiteRT 2.4" in table(page, "machine")
    summary = table(readme, "headline").replace("\N{MULTIPLICATION SIGN}", "x")
    assert "| MiniLM-L6 | 4.5x, 4.5x | 1.5x, 1.5x | 0.7x | 1.2x |" in summary
    chart = ElementTree.parse(tmp_path / "docs/performance.svg")
    assert {"LiteRT", "minilm", "3.00 ms"} <= set(chart.getroot().itertext())


def test_the_readme_gets_each_precision_with_its_error(tmp_path):
    speed = [{"Model": m, "Threads": 1} | FIGURES | {"Ratio": 1.5} for m in TRAINED_MODELS]
    rounded = [row | {"Ratio": 0.8, "Error": 3.14} for row in speed]
    readme, _ = written(tmp_path, {"speed": speed, "bfloat16": rounded, "int8": rounded})
    summary = table(readme, "precisions").replace("\N{MULTIPLICATION SIGN}", "x")
    assert "| ResNet-50 | 2.00 ms, 1.50x | 2.00 ms, 0.80x, error 3.1% |" in summary


def test_what_was_not_measured_stays(tmp_path):
    readme, page = written(tmp_path, {"start": rows(0.7)[:1]})
    assert readme == (ROOT / "README.md").read_text("utf-8")
    assert table(page, "speed") == table((ROOT / "docs/performance.md").read_text("utf-8"), "speed")
    assert table(page, "start").count("**0.70**") == 1
