"""A full disk, a kill, a failed allocation and a lost device, each at several points of a job."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from faults import PLENTY, Fault
from mock_hub import REPOSITORY, MockHub
from served import Served, tiny_chat_model

ROOT = Path(__file__).resolve().parents[2]
SPHERE = ["sphere", ROOT / "examples/sphere/schnakenberg.m", "--lmax", 7, "--threads", 1]
PICTURE = [*SPHERE, "--steps", 2, "--size", 64]
PYTHON = {"PYTHONPATH": str(ROOT / "build/python"), "OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tiny_chat_model(tmp_path_factory.mktemp("model") / "tiny", context=128)
    (folder.parent / "data.jsonl").write_text('{"text": "the value of an object"}\n')
    return folder


@pytest.fixture
def jobs(bin_dir, model):
    def python(code):
        return [sys.executable, "-c", f"import rondo; x = rondo.ones(64, 64); {code}"]

    rondo, data, one = bin_dir / "rondo", model.parent / "data.jsonl", ["--threads", 1]
    return {
        "run": [rondo, "run", model, "Hello", "-n", 4, "--seed", 1, "--repeat-penalty", 1.2, *one],
        "convert": [rondo, "convert", model, "a.gguf"],
        "finetune": [rondo, "finetune", model, data, "-o", "adapter", "--steps", 1, *one],
        "trace": [rondo, "bench", model, "-p", 0, "-n", 1, "-r", 1, "--trace", "a.json", *one]
        + ["--peak-bandwidth", 1, "--peak-flops", 1],
        "nc": [rondo, *SPHERE, "--steps", 4, "--every", 1, "-o", "a.nc"],
        "png": [rondo, *PICTURE, "-o", "a.png"],
        "mp4": [rondo, *PICTURE, "-o", "a.mp4"],
        "checkpoint": python("rondo.save({'x': x}, 'a')"),
        "program": python("f = rondo.compile(lambda: x.add_(1)); f(); f.save('a', targets=['cpu'])"),
        "plot": python(
            "from rondo.snn import visualizing as v; v.plot_1d_spikes(x[:4, :4]).savefig('a.svg')"
        ),
        "index": python("rondo.search.IvfIndex(x).save('a')"),
    }


def make_old(fault, job):
    """Turns what the job wrote into an earlier result, which must survive. Returns the folder's files."""
    if job == "finetune":  # It replaces nothing.
        shutil.rmtree(fault.folder / "adapter")
    for name in fault.files():
        (fault.folder / name).write_text("old")
    return fault.files()


# A full disk, and a kill.

WRITERS = ["convert", "finetune", "trace", "nc", "png", "mp4", "checkpoint", "program", "index", "plot"]


def inner_points(fault, job):
    """A trace holds times, so its length varies."""
    return [100] if job == "trace" else fault.points(3)[1:] if job == "mp4" else fault.points(3)


@pytest.mark.parametrize("job", WRITERS)
def test_a_full_disk_is_reported_and_damages_nothing(bin_dir, tmp_path, jobs, job):
    fault = Fault(bin_dir, tmp_path, "disk")
    assert fault.run(jobs[job], env=PYTHON).returncode == 0
    old = make_old(fault, job)
    for budget in inner_points(fault, job):
        result = fault.run(jobs[job], budget, PYTHON)
        assert result.returncode == 1
        assert "No space left on device" in result.stderr
        assert "/proc/" not in result.stderr
        assert fault.files() == old
        assert sorted(os.listdir(fault.folder)) == sorted(old)


def has_unnamed_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("job", WRITERS)
def test_a_kill_damages_nothing_and_leaves_no_litter(bin_dir, tmp_path, jobs, job):
    if not has_unnamed_files(tmp_path):
        pytest.skip("this file system lacks O_TMPFILE, so a kill leaves a temporary file")
    fault = Fault(bin_dir, tmp_path, "kill")
    assert fault.run(jobs[job], env=PYTHON).returncode == 0
    names = fault.files().keys()
    old = make_old(fault, job)
    for budget in inner_points(fault, job):
        assert fault.run(jobs[job], budget, PYTHON).returncode == -signal.SIGKILL
        files = fault.files()
        assert {name: files[name] for name in old} == old
        if job not in ("nc", "png", "mp4", "finetune", "plot"):
            assert files == old

    result = fault.run(jobs[job], env=PYTHON)
    assert result.returncode == 0
    left = fault.files().keys() - names
    if job == "nc":  # The only copies of those runs.
        assert len(left) == 2 and all(name in result.stderr for name in left)
    else:
        assert not left and not list(fault.folder.glob("*.tmp"))


EXPORTS = {"page": [*SPHERE, "--export-web"], "kernels": ["kernels", "export", "--only=softmax"]}


@pytest.mark.parametrize("kind", ["disk", "kill"])
@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_leaves_only_whole_files_and_can_be_repeated(bin_dir, tmp_path, export, kind):
    fault, command = Fault(bin_dir, tmp_path, kind), [bin_dir / "rondo", *EXPORTS[export], export]
    assert fault.run(command).returncode == 0
    whole = fault.files()
    budget = fault.points(2)[-1]
    shutil.rmtree(fault.folder / export)
    result = fault.run(command, budget)
    assert result.returncode == -signal.SIGKILL or "No space left on device" in result.stderr
    written = {name: data for name, data in fault.files().items() if not name.endswith(".tmp")}
    assert written and written.items() < whole.items()
    assert fault.run(command).returncode == 0
    assert whole.items() <= fault.files().items()


def test_a_killed_run_resumes_from_what_it_left_even_under_the_same_process_number(bin_dir, tmp_path, jobs):
    fault = Fault(bin_dir, tmp_path, "kill")
    fault.run(jobs["nc"])
    whole = fault.files()["a.nc"]
    fault.run(jobs["nc"], fault.points(2)[-1])
    (left,) = fault.folder.glob("*.tmp")
    kept = left.read_bytes()
    script = f'mv {left.name} a.nc.$$.tmp && exec "$0" sphere --resume a.nc.$$.tmp --steps 1 -o a.nc'
    result = fault.run(["sh", "-c", script, bin_dir / "rondo"])
    assert result.returncode == 0, result.stderr
    assert [path.read_bytes() for path in fault.folder.glob("*.tmp")] == [kept]
    assert fault.files()["a.nc"] != whole


@pytest.mark.parametrize("kind", ["disk", "kill"])
def test_a_download_goes_on_after(bin_dir, tmp_path, kind):
    files = {"config.json": b"{}", "tokenizer.json": b"[]", "model.safetensors": bytes(range(256)) * 4}
    hub, fault = MockHub(files), Fault(bin_dir, tmp_path, kind)
    env = {"HF_HUB_CACHE": str(fault.folder / "hub"), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": "", "no_proxy": "*"}
    command = [bin_dir / "io_probe", "resolve", REPOSITORY]
    try:
        assert fault.run(command, env=env).returncode == 0
        whole = fault.files()
        for budget in fault.points(6):
            shutil.rmtree(fault.folder / "hub")
            result = fault.run(command, budget, env)
            assert result.returncode == -signal.SIGKILL or "No space left on device" in result.stderr
            assert fault.run(command, env=env).returncode == 0
            files = fault.files()
            assert {name: files[name] for name in whole} == whole
            assert files.keys() == whole.keys() or not has_unnamed_files(tmp_path)
    finally:
        hub.close()


def test_the_kernel_cache_survives_a_full_disk_a_kill_and_rivals(bin_dir, tmp_path):
    command = [sys.executable, "-c", "import rondo; print((rondo.arange(4) * 3).tolist())"]
    disk, kill = Fault(bin_dir, tmp_path, "disk"), Fault(bin_dir, tmp_path, "kill")
    env = PYTHON | {"RONDO_CACHE_DIR": str(disk.folder), "RONDO_DEVICE": "vulkan", "RONDO_VALIDATE": "0"}
    assert disk.run(command, 100, env).stdout == "[0, 3, 6, 9]\n"
    assert disk.files() == {}
    assert kill.run(command, 100, env).returncode == -signal.SIGKILL
    with ThreadPoolExecutor(2) as pool:
        rivals = pool.map(lambda _: subprocess.check_output(command, env=os.environ | env), range(2))
        assert list(rivals) == [b"[0, 3, 6, 9]\n"] * 2
    later = kill.run(command, env=env | {"RONDO_DEBUG": "2"})
    assert later.stdout == "[0, 3, 6, 9]\n"
    assert "planned" in later.stderr and "compiled" not in later.stderr


# Failed allocations, and a lost device.

CAUSES = {"buffers": "out of memory", "heap": "memory", "device": "the device was lost"}


@pytest.mark.parametrize("kind", CAUSES)
@pytest.mark.parametrize("job", ["run", "finetune", "nc"])
def test_a_command_names_the_cause_and_damages_nothing(bin_dir, tmp_path, jobs, job, kind):
    fault = Fault(bin_dir, tmp_path, kind)
    expected = fault.run(jobs[job])
    assert expected.returncode == 0
    whole, failures = fault.files(), 0
    old = make_old(fault, job)
    for budget in fault.points(12):
        result = fault.run(jobs[job], budget)
        if result.returncode == 0:  # It had another way.
            assert (result.stdout, fault.files()) == (expected.stdout, whole), budget
            make_old(fault, job)
            continue
        failures += 1
        assert result.returncode == 1 and CAUSES[kind] in result.stderr, (budget, result.stderr)
        for partial in fault.folder.glob("a.partial.nc"):
            partial.unlink()
        assert fault.files() in (old, whole), budget  # The fault may come after the last write.
        if fault.files() != old:
            make_old(fault, job)
    assert failures > 0


TRAINING = """
import mmap, os, struct, rondo
budget = mmap.mmap(os.open(os.environ["FAULT_BUDGET"], os.O_RDWR), 8)

def train(wrap, fail_at):
    struct.pack_into("q", budget, 0, 2**60)
    rondo.manual_seed(0)
    model = rondo.nn.Sequential(rondo.nn.Linear(8, 8), rondo.nn.ReLU(), rondo.nn.Linear(8, 1))
    optimizer = rondo.optim.AdamW(model.parameters())
    x = rondo.randn(4, 8)

    @wrap
    def step(x):
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    def weights():
        return [parameter.tolist() for parameter in model.parameters()]

    history = [weights()]
    struct.pack_into("q", budget, 0, fail_at)
    try:
        for _ in range(3):
            step(x).item()
            history.append(weights())
    except rondo.Error as error:
        assert "out of memory" in str(error)
        struct.pack_into("q", budget, 0, 2**60)
        after = weights()
        assert step(x).isfinite().item()
        return history, after
    return history, None

for wrap in (lambda step: step, rondo.compile):
    expected, _ = train(wrap, 2**60)
    spent = 2**60 - struct.unpack("q", budget)[0]
    failures = 0
    for fail_at in range(spent):
        history, after = train(wrap, fail_at)
        assert history == expected[: len(history)], fail_at
        if after is not None:
            failures += 1
            assert wrap is not rondo.compile or after in expected[len(history) - 1 :][:2], fail_at
    assert failures > 0
"""


def test_training_goes_on_after_a_step_without_memory(bin_dir, tmp_path):
    """A compiled step also happens whole or not at all."""
    result = Fault(bin_dir, tmp_path, "buffers").run([sys.executable, "-c", TRAINING], env=PYTHON)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("kind", ["buffers", "heap"])
def test_a_request_without_memory_is_no_lost_device(bin_dir, tmp_path, model, kind):
    """Each loads its model anew, and so needs buffers and programs that the server does not have yet."""
    fault = Fault(bin_dir, tmp_path, kind)
    request = {"prompt": "the object", "max_tokens": 4, "seed": 1, "presence_penalty": 1}
    request |= {"logprobs": 2, "echo": True}
    listed = [f"{name}={model}" for name in "ab"]
    with Served(bin_dir, *listed, "--max-loaded", 1, "--parallel", 2, env=fault.environment) as server:

        def answer(name):
            return server.post("/v1/completions", request | {"model": name})["choices"]

        fault.budget = PLENTY
        expected = answer("b")
        for budget in fault.points(30):
            fault.budget = PLENTY
            answer("a")
            fault.budget = budget
            try:
                assert answer("b") == expected, budget
            except openai.InternalServerError as error:
                assert error.status_code == 500 and "memory" in json.dumps(error.body), budget
            fault.budget = PLENTY
            assert answer("b") == expected, budget
        assert "A step of b failed" in server.log()
        assert ("after a failed step" in server.log()) == (kind == "heap")
        assert server.metric("device_failures_total") == 0


def test_a_model_without_memory_is_tried_with_the_others_unloaded(bin_dir, tmp_path, model):
    fault = Fault(bin_dir, tmp_path, "buffers")
    with Served(bin_dir, f"a={model}", f"b={model}", "--max-loaded", 2, env=fault.environment) as server:
        fault.budget = 0
        assert server.client.completions.create(model="b", prompt="the", max_tokens=1).choices
        assert "Could not load b beside the others: cpu: out of memory" in server.log()
        assert server.metric("model_loaded", model="a") == 0
