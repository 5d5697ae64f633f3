"""Keeps the manual, the package and this suite in step."""

import re
from pathlib import Path

import rondo.nn.functional as F

FOLDER = Path(__file__).parent
NAMES = {name for name, value in vars(F).items() if callable(value) and not name.startswith("_")}


def test_the_manual_lists_every_function_and_no_other():
    manual = (FOLDER.parents[2] / "docs" / "operations.md").read_text()
    catalogue = manual[manual.index("## Activations") : manual.index("## Not provided")]
    first_cells = re.findall(r"^\| (`.*?) \|", catalogue, re.MULTILINE)
    assert {name for cell in first_cells for name in re.findall(r"`(\w+)", cell)} == NAMES


def test_every_function_is_tested():
    from .test_tables import CASES

    sources = "".join(path.read_text() for path in FOLDER.glob("*.py") if path.name != "test_errors.py")
    assert (
        NAMES - {case.name for case in CASES} - set(re.findall(r"\b(?:F|functional)\.(\w+)", sources))
        == set()
    )
