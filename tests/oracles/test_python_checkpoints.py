"""rondo.save and rondo.load against the safetensors package, and runs that resume from them."""

import io
import math
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rondo
import safetensors.torch
import torch
from rondo import nn
from rondo.utils.data import DataLoader, TensorDataset

pytestmark = pytest.mark.usefixtures("one_device")
TYPES = ["uint8", "float16", "int64", "bool", "bfloat16", "int8", "float32", "int32"]


def test_files_move_both_ways(tmp_path):
    def tensors(lib):
        values = {name: lib.arange(15).reshape(3, 5).to(getattr(lib, name)) for name in TYPES}
        return values | {"scalar": lib.tensor(2.5), "empty": lib.zeros(0, 3), "größe.0": lib.ones(1)}

    rondo.save(tensors(rondo), tmp_path / "ours")
    safetensors.torch.save_file(tensors(torch), tmp_path / "theirs")
    for loaded in (safetensors.torch.load_file(tmp_path / "ours"), rondo.load(tmp_path / "theirs")):
        assert loaded.keys() == tensors(torch).keys()
        for name, expected in tensors(torch).items():
            assert str(loaded[name].dtype).split(".")[1] == str(expected.dtype).split(".")[1]
            assert (tuple(loaded[name].shape), loaded[name].tolist()) == (expected.shape, expected.tolist())


def test_nests_come_back(tmp_path):
    plain = {
        "z": (1, 1.0, True, None, "é\0\n"),
        0: [[], {}, ()],
        "0": [2**63 - 1, -math.inf, math.nan, -0.0, 5e-324],
    }
    matrix = rondo.arange(6.0).reshape(2, 3)
    rondo.save(
        {"plain": plain, "model": {"w": nn.Parameter(matrix.t())}, "__metadata__": matrix}, tmp_path / "f"
    )
    loaded = rondo.load(tmp_path / "f")
    assert repr(loaded["plain"]) == repr(plain)
    assert loaded["model"]["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert loaded["__metadata__"].tolist() == matrix.tolist()
    assert safetensors.torch.load_file(tmp_path / "f")["model.w"].shape == (3, 2)

    rondo.save(matrix, tmp_path / "f")
    assert rondo.load(str(tmp_path / "f"), map_location="cpu").tolist() == matrix.tolist()


def test_what_would_not_come_back_is_refused(tmp_path):
    rondo.save({"epoch": 1}, tmp_path / "f")
    endless = []
    endless.append(endless)
    for value, text in [
        (nn.ReLU(), "ReLU"),
        (np.ones(2), "ndarray"),
        (2**64, "int"),
        ({1.5: 0}, "1.5"),
        (endless, "holds itself"),
    ]:
        with pytest.raises(TypeError, match=text):
            rondo.save({"value": value}, tmp_path / "f")
    assert rondo.load(tmp_path / "f") == {"epoch": 1}

    torch.save({"w": torch.ones(1)}, tmp_path / "pickled")
    with pytest.raises(RuntimeError, match="reads no pickles"):
        rondo.load(tmp_path / "pickled")
    with pytest.raises(FileNotFoundError):
        rondo.load(tmp_path / "missing")


def test_file_objects_hold_what_paths_do(tmp_path):
    state, buffer = {"epoch": 3, "w": rondo.arange(4.0)}, io.BytesIO()
    rondo.save(state, tmp_path / "f")
    rondo.save(state, buffer)
    assert buffer.getvalue() == (tmp_path / "f").read_bytes()
    with pytest.raises(rondo.Error, match=r"call seek\(0\)"):
        rondo.load(buffer)
    buffer.seek(0)
    with open(tmp_path / "f", "rb") as file:
        for loaded in (rondo.load(buffer), rondo.load(file, "cpu")):
            assert (loaded["epoch"], loaded["w"].tolist()) == (3, [0, 1, 2, 3])

    with pytest.raises(rondo.Error, match="the file object"):
        rondo.load(io.BytesIO(buffer.getvalue()[:-1]))
    with pytest.raises(TypeError, match="open in binary mode"):
        rondo.save(state, io.StringIO())


def test_a_process_that_dies_while_writing_leaves_the_old_file(tmp_path):
    rondo.save({"epoch": 1}, tmp_path / "f")
    script = (
        "import resource, signal, rondo; x = rondo.zeros(1 << 16, device='cpu');"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); rondo.save({'epoch': 2, 'x': x}, 'f')"
    )
    environment = {"PYTHONPATH": str(Path(rondo.__file__).parents[1])}
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment).returncode
        == -signal.SIGXFSZ
    )
    assert rondo.load(tmp_path / "f") == {"epoch": 1}


@pytest.mark.parametrize("wrap", [lambda step: step, rondo.compile], ids=["eager", "compiled"])
def test_a_resumed_run_continues_bit_for_bit(tmp_path, wrap):
    x = rondo.randn(40, 6)
    data = TensorDataset(x, (x[:, 0] > 0).long())

    def train(seed, resume, epochs):
        rondo.manual_seed(seed)
        model = nn.Sequential(
            nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, 2)
        )
        optimizer = rondo.optim.AdamW(model.parameters())
        schedule = rondo.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, 12)
        scaler = rondo.amp.GradScaler(init_scale=2.0**20, growth_interval=2)
        parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "scaler": scaler}
        if resume:
            saved = rondo.load(tmp_path / resume)
            for name, part in parts.items():
                part.load_state_dict(saved[name])
            rondo.set_rng_state(saved["random"])

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            with rondo.autocast("cuda", rondo.float16):
                loss = nn.functional.cross_entropy(model(x), y)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            schedule.step()

        loader = DataLoader(data, batch_size=16, shuffle=True)
        for epoch in epochs:
            for batch in loader:
                step(*batch)
            state = {name: part.state_dict() for name, part in parts.items()}
            rondo.save(state | {"random": rondo.get_rng_state()}, tmp_path / f"{seed}-{epoch}")
        return optimizer.state[model[0].weight]["step"].item()

    assert 0 < train(1, None, range(4)) < 12  # Some steps overflow, and some do not.
    train(2, "1-1", range(2, 4))
    assert (
        (tmp_path / "2-3").read_bytes() == (tmp_path / "1-3").read_bytes() != (tmp_path / "1-2").read_bytes()
    )
