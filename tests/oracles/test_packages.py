"""The wheel and the archive of `make dist`, unpacked away from the checkout."""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
QUESTION = "What is the capital of France?"
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


@pytest.fixture(scope="module")
def dist(bin_dir):
    for old in bin_dir.parent.glob("dist/*"):
        old.unlink()
    subprocess.run(["cmake", "--build", bin_dir.parent, "--target", "archive", "wheel"], check=True)
    return bin_dir.parent / "dist"


@pytest.fixture
def outside(tmp_path):
    """outside(*command) runs it in an empty folder, with an empty cache and nothing that leads to the build."""
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("RONDO_", "PYTHON"))
    }
    variables |= {"RONDO_CACHE_DIR": str(tmp_path / "cache"), "RONDO_DEVICE": "cpu"}

    def run(*command, **more):
        result = subprocess.run(command, cwd=tmp_path, env=variables | more, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result

    return run


def assert_self_contained(outside, binary, folder):
    libraries = re.findall(r"(\S+) => (.+?)(?: \(0x|$)", outside("ldd", binary).stdout, re.MULTILINE)
    own = [Path(path).resolve() for name, path in libraries if not SYSTEM_LIBRARY.match(name)]
    assert {path.parent for path in own} == {folder / "lib"}


def assert_command_works(outside, command, folder, model):
    assert "Paris" in outside(command, "run", model, QUESTION, "-n", "12", "--temperature", "0").stdout
    assert_self_contained(outside, folder / "bin" / "rondo", folder)
    # The build's own Slang would serve too, so ask the loader which one it took.
    export = [command, "kernels", "export", "out", "--target", "wgsl", "--only", "softmax"]
    assert f"calling init: {folder}/bin/../lib/libslang" in outside(*export, LD_DEBUG="files").stderr
    assert json.loads((folder / "share" / "spirv" / "spirv.json").read_text())["kernels"]
    assert any((folder / "lib" / "rondo" / "kernels").iterdir())
    licences = " ".join(os.listdir(folder / "share" / "licenses"))
    carried = ["slang", "fmt", "simdjson", "cli11", "hwy", "nlohmann", "stb", "volk"]
    assert [name for name in carried if name not in licences] == []


def test_wheel(dist, outside, smollm2, tmp_path):
    venv = tmp_path / "a venv"
    outside(sys.executable, "-m", "venv", "--without-pip", venv)
    python = venv / "bin" / "python"
    (wheel,) = dist.glob("*.whl")
    outside(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-compile", wheel)
    (package,) = venv.glob("lib/*/site-packages/rondo")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (package.parent / folder.name).symlink_to(folder)

    assert_command_works(outside, venv / "bin" / "rondo", package, smollm2)
    assert_self_contained(outside, *package.glob("_C.*.so"), package)
    program = f"""
import importlib.metadata, rondo
assert rondo.__version__ == importlib.metadata.version("rondo-gpu")
print(rondo.compile(lambda x: x * 2 + 1)(rondo.arange(3.0, device="vulkan")).tolist())
messages = [{{"role": "user", "content": {QUESTION!r}}}]
print(rondo.LanguageModel({str(smollm2)!r}).chat(messages, max_tokens=12, temperature=0).text)
"""
    result = outside(python, "-c", program, LD_DEBUG="files")
    assert result.stdout.startswith("[1.0, 3.0, 5.0]\n")
    assert "Paris" in result.stdout
    assert f"calling init: {package}/lib/libslang" in result.stderr

    sources = ROOT / "python" / "rondo"
    names = [path.relative_to(sources) for path in sources.rglob("*.py")]
    names += ["py.typed", "_C/__init__.pyi", "rondo.js"]
    assert [name for name in names if not (package / name).is_file()] == []


def test_archive(dist, outside, smollm2, tmp_path):
    with tarfile.open(*dist.glob("*.tar.gz")) as archive:
        archive.extractall(tmp_path)
    folder = next(tmp_path.glob("rondo-*")).rename(tmp_path / "some where")
    assert_command_works(outside, folder / "bin" / "rondo", folder, smollm2)
    assert_self_contained(outside, folder / "lib" / "librondo_c.so", folder)
    linking = [f"-I{folder}/include", f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib", "-lrondo_c"]
    outside("cc", ROOT / "examples" / "chat.c", *linking, "-o", "chat")
    assert "Paris" in outside(tmp_path / "chat", smollm2, QUESTION).stdout
    assert (folder / "share" / "rondo" / "rondo.js").read_text() == (ROOT / "web" / "rondo.js").read_text()
