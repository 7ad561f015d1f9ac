"""python -m benchmarks [ROW ...] [--panel FILE]"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import torch

from benchmarks import bait, cuda, extraction, probes, scan, studies
from benchmarks.common import Setting, matrix_product_peak

ROWS = {
    "probe": probes.shuffled,
    "extraction": extraction.published_panel,
    "long-prompts": extraction.long_prompts,
    "sweep": scan.sweep,
    "scan": scan.beside_the_first_release,
    "bait": bait.beside_the_scan,
    "study": studies.published_study,
    "4b": studies.four_billion,
    "large-panels": studies.large_panels,
    "first-run": studies.first_run,
}
if torch.cuda.is_available():
    ROWS |= {
        "cuda-extraction": cuda.extraction,
        "cuda-answers": cuda.answers,
        "cuda-probe": cuda.probe,
        "cuda-4b": studies.four_billion_on_cuda,
    }


def main():
    parser = argparse.ArgumentParser(description="Prints one line for each measurement.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"from {', '.join(ROWS)} (default: all)")
    parser.add_argument("--panel", type=Path, help="a copy of the published panel (default: fetched)")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no row is named {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        setting = Setting.of(Path(folder), arguments.panel)
        print(f"{platform.machine()}, {os.cpu_count()} cores, fp32 peak {matrix_product_peak() / 1e9:.0f} GFLOP/s")
        for name in arguments.rows or ROWS:
            for line in ROWS[name](setting):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
