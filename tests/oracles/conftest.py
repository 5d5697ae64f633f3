"""Fixtures for the tests that compare Rondo with outside oracles."""

import gzip
import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def bin_dir():
    """The folder with `rondo` and the probe programs: $RONDO_BIN_DIR, or build/bin."""
    return Path(os.environ.get("RONDO_BIN_DIR", ROOT / "build" / "bin")).resolve()


@pytest.fixture(scope="session")
def run_program(bin_dir, tmp_path_factory):
    """run_program(name, *args, stdin="", env={}, status=0) runs a built program and checks its exit status.

    Output is text, or bytes if `stdin` is. `env` adds to the environment, where None removes a variable.
    """
    kernel_cache = os.environ.get("RONDO_CACHE_DIR") or tmp_path_factory.mktemp("kernel-cache")

    def run(name, *args, stdin="", env=None, status=0, timeout=900, **options):
        variables = {**os.environ, "RONDO_CACHE_DIR": kernel_cache, **(env or {})}
        is_text = isinstance(stdin, str)
        result = subprocess.run(
            [bin_dir / name, *map(str, args)],
            input=stdin.encode() if is_text else stdin,
            env={key: str(value) for key, value in variables.items() if value is not None},
            capture_output=True,
            timeout=timeout,
            check=False,
            **options,
        )
        assert status in (None, result.returncode), (
            f"{name} {args} exited with {result.returncode}:\n{result.stderr.decode(errors='replace')}"
        )
        if is_text:  # Decoded here because text mode would rewrite line ends.
            result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        return result

    return run


@pytest.fixture(scope="session")
def rondo(run_program):
    """rondo("tokenize", model, "--json", stdin=text).stdout; the options are those of run_program."""
    return lambda *args, **options: run_program("rondo", *args, **options)


@pytest.fixture(scope="session")
def find_device(rondo):
    """find_device("vulkan") gives the id of the first usable device whose id starts so, or skips the test."""
    devices = json.loads(rondo("devices", "--json").stdout)["devices"]

    def find(name, *, real_gpu=False):
        named = [device for device in devices if device["id"].startswith(name)]
        if real_gpu:
            named = [device for device in named if device["kind"] in ("discrete", "integrated")]
        for device in named:
            if not device["problem"]:
                return device["id"]
        pytest.skip(
            named[0]["problem"] if named else f"there is no {'GPU' if real_gpu else name + ' device'}"
        )

    return find


@pytest.fixture(scope="session")
def smollm2():
    """The folder of SmolLM2-135M-Instruct, as Hugging Face's own client downloads it."""
    from huggingface_hub import hf_hub_download

    # By name, since not every mirror lists a repository's files.
    files = ["config", "generation_config", "special_tokens_map", "tokenizer", "tokenizer_config", "vocab"]
    for file in (*(f"{stem}.json" for stem in files), "merges.txt", "model.safetensors"):
        path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", file)
    return Path(path).parent


@pytest.fixture(scope="session")
def fashion_mnist():
    """The folder with the data set's four files."""
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.exists():
        pytest.skip("the Debian package dataset-fashion-mnist is not installed")
    return folder


@pytest.fixture(scope="session")
def few_clothes(fashion_mnist, tmp_path_factory):
    """A folder with the first images of Fashion-MNIST."""
    folder = tmp_path_factory.mktemp("fashion-mnist")
    for source in fashion_mnist.glob("*.gz"):
        count = 4000 if source.name.startswith("train") else 500
        with gzip.open(source) as file:
            magic, _ = struct.unpack(">II", file.read(8))
            rest = file.read(8 + count * 28 * 28 if "images" in source.name else count)
        (folder / source.name).write_bytes(gzip.compress(struct.pack(">II", magic, count) + rest, 0))
    return folder


@pytest.fixture(scope="session")
def llama_cpp():
    """The folder with llama.cpp's tools: $RONDO_LLAMA_CPP_DIR, or their place on the PATH."""
    tool = shutil.which("llama-quantize", path=os.environ.get("RONDO_LLAMA_CPP_DIR"))
    if tool is None:
        pytest.skip("llama.cpp's tools are missing: install micromamba, or set RONDO_LLAMA_CPP_DIR")
    return Path(tool).parent


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, under Playwright."""
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=chromium, args=["--enable-unsafe-swiftshader", "--enable-unsafe-webgpu"]
        )
        yield launched
        launched.close()


@pytest.fixture(params=[os.environ["RONDO_DEVICE"]] if os.environ.get("RONDO_DEVICE") else ["cpu", "vulkan"])
def device(request):
    """Makes each device the Python package's default in turn: the CPU and Vulkan, or $RONDO_DEVICE alone."""
    yield from default_device(request.param)


@pytest.fixture
def one_device():
    """As `device`, for tests that would gain nothing from a software renderer: the CPU, or $RONDO_DEVICE."""
    yield from default_device(os.environ.get("RONDO_DEVICE") or "cpu")


def default_device(name):
    import rondo

    previous = rondo.get_default_device()
    rondo.set_default_device(name)
    yield rondo.get_default_device()
    rondo.set_default_device(previous)
