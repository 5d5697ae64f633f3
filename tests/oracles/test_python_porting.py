"""The scripts in ported/ are plain PyTorch. With their imports changed, they give the same numbers here."""

import operator
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import rondo
import torch

SCRIPTS = sorted((Path(__file__).parent / "ported").glob("*.py"))


def port(source):
    source = re.sub(r"^import torch$", "import rondo as torch", source, flags=re.MULTILINE)
    return re.sub(r"^(import|from) torch\b", r"\1 rondo", source, flags=re.MULTILINE)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_needs_only_its_imports_changed(one_device, monkeypatch, tmp_path, path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RONDO_DEVICE", str(one_device))
    torch.manual_seed(0)
    ours, theirs = types.ModuleType("ours"), types.ModuleType("theirs")
    for script, source in ((ours, port(path.read_text())), (theirs, path.read_text())):
        monkeypatch.setitem(sys.modules, script.__name__, script)
        exec(compile(source, path, "exec"), vars(script))
    # A script may allow TF32, which would blunt this oracle and those after it.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    ours.model.load_state_dict(theirs.model.state_dict())
    np.testing.assert_allclose(list(ours.main()), list(theirs.main()), rtol=2e-4)


def test_pytorchs_own_files_are_refused_with_the_way_round(one_device, tmp_path):
    ours, theirs, path = rondo.nn.Linear(2, 2), torch.nn.Linear(2, 2), tmp_path / "model.pth"
    with pytest.raises(TypeError, match=r"save the Linear's state_dict\(\)"):
        rondo.save(ours, path)
    torch.save(theirs.state_dict(), path)
    with pytest.raises(rondo.Error, match="read it with PyTorch's `load`"):
        rondo.load(path)
    ours.load_state_dict(torch.load(path))
    assert ours.weight.tolist() == theirs.weight.tolist()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("jit", "rondo.compile"),
        ("linalg.solve", "numpy.linalg"),
        ("inverse", "numpy.linalg"),
        ("double", "float32"),
    ],
)
def test_what_is_absent_says_what_to_use(name, advice):
    operator.attrgetter(name)(torch)
    with pytest.raises(AttributeError, match=advice):
        operator.attrgetter(name)(rondo)


def test_the_thread_count_changes_no_result():
    x, before = rondo.randn(300, 1000, device="cpu"), rondo.get_num_threads()
    total = rondo.compile(lambda: x.sin().sum(0))
    expected = total().tolist()
    try:
        for threads in (1, 3):
            rondo.set_num_threads(threads)
            assert (rondo.get_num_threads(), total().tolist()) == (threads, expected)
        with pytest.raises(RuntimeError, match="thread count must be 1 to"):
            rondo.set_num_threads(0)
    finally:
        rondo.set_num_threads(before)


def test_events_wait_for_the_device_and_give_milliseconds(monkeypatch):
    clock = iter([1.0, 1.25])
    calls = []
    monkeypatch.setattr(rondo.cuda, "synchronize", lambda: calls.append("wait"))
    monkeypatch.setattr(
        rondo.cuda, "time", types.SimpleNamespace(perf_counter=lambda: calls.append("read") or next(clock))
    )
    start, end = rondo.cuda.Event(enable_timing=True), rondo.cuda.Event(enable_timing=True)
    start.record()
    with pytest.raises(RuntimeError, match="recorded first"):
        start.elapsed_time(end)
    end.record()
    end.synchronize()
    assert (start.elapsed_time(end), calls) == (250, ["wait", "read"] * 2)
    with pytest.raises(RuntimeError, match="enable_timing=True"):
        start.elapsed_time(rondo.cuda.Event())
    with pytest.raises(RuntimeError, match="outside the compiled function"):
        rondo.compile(start.record)()
