"""Runs every table: all of it on the CPU and on a real GPU, and the quick cases on a software renderer.

RONDO_DEVICE chooses one device. RONDO_ALL_CASES=1 runs all of it on a software renderer too.
"""

import importlib
import os
from pathlib import Path

import pytest
import rondo

from .harness import COMPILED, EAGER, VARIANTS, check

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("table_*.py"))
    for case in importlib.import_module(f".{path.stem}", __package__).CASES
]


def runs_on(device):
    if "llvmpipe" in rondo.device(device).name and not os.environ.get("RONDO_ALL_CASES"):
        quick = [case for case in CASES if case.quick]
        return [(case, COMPILED) for case in quick] + [(case, EAGER) for case in quick[::6]]
    return [(case, variant) for case in CASES for variant in VARIANTS if variant.suits(case)]


DEVICES = [os.environ["RONDO_DEVICE"]] if os.environ.get("RONDO_DEVICE") else ["cpu", "vulkan"]
RUNS = [(device, *run) for device in DEVICES for run in runs_on(device)]


@pytest.mark.parametrize(("device", "case", "variant"), RUNS, ids=str, indirect=["device"])
def test_operation(device, case, variant):
    check(case, variant)
