"""Keeps the manual, the package and this suite in step."""

import re
from functools import reduce
from pathlib import Path

import pytest
import rondo
import rondo.nn.functional as F
import torch

FOLDER = Path(__file__).parent
DOCS = FOLDER.parents[2] / "docs"
SNN = "neuron surrogate functional layer encoding learning monitor ann2snn visualizing"
# Modules, and the headings of operations.md where their tables begin and end.
SECTIONS = [
    (["", "fft", "linalg"], "Tensors", "Activations"),
    (["nn.functional"], "Activations", "Spiking networks"),
    ([f"snn.{name}" for name in SNN.split()], "Spiking networks", "Hypervectors"),
    (["vsa"], "Hypervectors", "Search"),
    (["search"], "Search", "Memory and spatial codes"),
    (["memory"], "Memory and spatial codes", "Online learning"),
    (["online"], "Online learning", "Optimisers"),
    (["optim"], "Optimisers", "Not provided"),
]
# What the top of the package has besides its classes and the operations of the first section.
ELSEWHERE = """
    compile keep kernel register_variant save load set_printoptions save_programs load_program load_programs
    grad no_grad enable_grad inference_mode set_grad_enabled is_grad_enabled is_autocast_enabled
    manual_seed get_rng_state set_rng_state get_default_device set_default_device get_default_dtype
    is_tensor is_floating_point is_complex numel set_default_dtype set_float32_matmul_precision
    get_num_threads set_num_threads
    conv1d conv2d conv_transpose1d conv_transpose2d
"""


def named(path):
    return reduce(getattr, filter(None, path.replace("F.", "nn.functional.").split(".")), rondo)


def public_names(module):
    names = getattr(module, "__all__", vars(module))
    names = {name for name in names if callable(getattr(module, name)) and not name.startswith("_")}
    if module is rondo:
        return {name for name in names if not isinstance(named(name), type)} - set(ELSEWHERE.split())
    return names


@pytest.mark.parametrize(("modules", "start", "end"), SECTIONS, ids=[start for _, start, _ in SECTIONS])
def test_the_manual_lists_every_function_and_no_other(modules, start, end):
    manual = (DOCS / "operations.md").read_text()
    catalogue = manual[manual.index(f"## {start}") : manual.index(f"## {end}")]
    first_cells = re.findall(r"^\| (`.*?) \|", catalogue, re.MULTILINE)
    listed = {name for cell in first_cells for name in re.findall(r"`(\w+)", cell)}
    assert listed == {name for module in modules for name in public_names(named(module))}


@pytest.mark.parametrize(
    "module", [F, rondo.vsa, rondo.memory, rondo.online], ids=lambda module: module.__name__
)
def test_every_function_is_tested(module):
    from .test_tables import CASES

    prefix = "(?:F|functional)" if module is F else module.__name__.removeprefix("rondo.")
    sources = "".join(path.read_text() for path in FOLDER.glob("*.py") if path.name != "test_errors.py")
    tabled = {case.args[0] if case.name == "hd" else case.name.removeprefix(f"{prefix}.") for case in CASES}
    assert public_names(module) - tabled - set(re.findall(rf"\b{prefix}\.(\w+)", sources)) == set()


def test_every_name_that_stands_for_one_of_grillys_exists():
    page = (DOCS / "grilly.md").read_text().partition("## Left out")[0]
    names = [
        name
        for cell in re.findall(r"\| ([^|]*) \|$", page, re.MULTILINE)
        for name in re.findall("`(.*?)`", cell)
    ]
    assert len(names) > 100
    assert [name for name in names if not callable(named(name))] == []


def test_what_is_listed_as_missing_is():
    section = (DOCS / "operations.md").read_text().partition("## Not provided")[2].partition("\n## ")[0]
    names = re.findall("`(.*?)`", section)
    assert len(names) > 20
    for module, _, name in (path.rpartition(".") for path in names):
        assert hasattr(reduce(getattr, filter(None, module.split(".")), torch), name)
        assert not hasattr(named(module), name), name
