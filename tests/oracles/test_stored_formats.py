"""Files that earlier releases wrote still open, and those of later ones are refused.

Saved programs have their fixtures in tests/saved, and the chat page's conversation is opened in test_chat_page.py.
"""

import copy
import json
import pickle
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rondo as rd
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from stored_formats import CENTROIDS, CONTEXT, DTYPES, PLAIN, TEXT, VECTORS, Training

pytestmark = pytest.mark.usefixtures("one_device")

STORED = Path(__file__).with_name("stored")
CHECKPOINT = STORED / "checkpoint-v1.safetensors"
MODEL = STORED / "model-v3.gguf"


def assert_tensor_of_each_dtype(tensors):
    for name in DTYPES:
        assert tensors[name].dtype == getattr(rd, name)
        assert tensors[name].tolist() == [[0, 1], [1, 1]]


def replaced_once(data, old, new):
    assert data.count(old) == 1
    return data.replace(old, new)


def test_checkpoint_holds_its_values():
    saved = rd.load(CHECKPOINT)
    assert repr(saved["plain"]) == repr(PLAIN)
    assert_tensor_of_each_dtype(saved["tensors"])
    rd.set_rng_state(saved["random"])
    assert rd.get_rng_state().tolist() == saved["random"].tolist()


def test_training_resumes_from_the_checkpoint_as_pytorch_goes_on():
    saved, resumed = rd.load(CHECKPOINT), Training(rd)
    for name, part in resumed.parts.items():
        part.load_state_dict(saved[name])
    resumed.run(3)
    unbroken = Training(torch).run(6)
    for name, expected in unbroken.model.state_dict().items():
        np.testing.assert_allclose(resumed.model.state_dict()[name].numpy(), expected.numpy(), atol=1e-4)
    assert resumed.schedule.get_last_lr() == pytest.approx(unbroken.schedule.get_last_lr())
    assert resumed.scaler.get_scale() == unbroken.scaler.get_scale()


def test_later_checkpoint_is_refused(tmp_path):
    with safe_open(CHECKPOINT, "pt") as file:
        metadata = file.metadata() | {"rondo.version": "2"}
    del metadata["rondo.checksum"]  # It covers the version too.
    save_file(load_file(CHECKPOINT), tmp_path / "later", metadata)
    with pytest.raises(rd.Error, match="format version '2'.*needs a newer one"):
        rd.load(tmp_path / "later")


@pytest.mark.parametrize("name", ["index-v1.ivf", "index-v1.pickle"])
def test_index_finds_its_vectors(name):
    path = STORED / name
    index = rd.search.IvfIndex.load(path) if path.suffix == ".ivf" else pickle.loads(path.read_bytes())
    assert (len(index), index.metric, index.centroids.tolist()) == (12, "cosine", CENTROIDS.tolist())
    assert index.cluster_sizes.tolist() == np.bincount(VECTORS.argmax(1)).tolist()
    cosines = VECTORS.T / np.linalg.norm(VECTORS, axis=1)
    found = index.search(rd.tensor(CENTROIDS), k=12, probes=3)
    assert found.indices.tolist() == np.argsort(-cosines).tolist()
    np.testing.assert_allclose(found.distances.numpy(), np.sort(1 - cosines), atol=1e-5)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda index: pickle.loads(pickle.dumps(index))]
)
def test_duplicate_of_an_index_is_separate(duplicate):
    index = rd.search.IvfIndex(rd.tensor(CENTROIDS))
    for count in (0, 12):
        other = duplicate(index)
        index.add(rd.tensor(VECTORS))
        other.add(rd.tensor([[5.0, 5, 5]]))
        assert (len(index), len(other)) == (count + 12, count + 1)
        assert other.search(rd.tensor([5.0, 5, 5]), k=1, probes=3).indices.tolist() == [count]


def test_later_index_is_refused(tmp_path):
    rd.save(rd.load(STORED / "index-v1.ivf") | {"version": 2}, tmp_path / "later")
    with pytest.raises(rd.Error, match="later is an IVF index of version 2.*needs a newer one"):
        rd.search.IvfIndex.load(tmp_path / "later")
    # In a pickle, \x94 marks what may be referred to again, and K starts a small integer.
    later = replaced_once((STORED / "index-v1.pickle").read_bytes(), b"version\x94K\1", b"version\x94K\2")
    with pytest.raises(rd.Error, match="the pickle is an IVF index of version 2.*needs a newer one"):
        pickle.loads(later)


def test_pickled_tensors_hold_their_values():
    tensors = pickle.loads((STORED / "tensors-v1.pickle").read_bytes())
    assert_tensor_of_each_dtype(tensors)
    assert isinstance(tensors["weight"], rd.nn.Parameter)
    assert tensors["weight"].requires_grad
    np.testing.assert_allclose(tensors["weight"].tolist(), VECTORS, atol=1e-6)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_pickled_tensor_names_no_private_module_of_numpy(protocol, shape):
    """Those differ between the versions that the package accepts."""
    x = rd.rand(shape)
    pickled = pickle.dumps(x, protocol)
    assert b"numpy." not in pickled
    assert pickle.loads(pickled).equal(x)
    assert copy.copy(x).equal(x)


def test_later_pickled_tensor_is_refused():
    later = replaced_once((STORED / "tensors-v1.pickle").read_bytes(), b"\x93\x94(K\1", b"\x93\x94(K\2")
    with pytest.raises(rd.Error, match="tensor of version 2.*needs a newer one"):
        pickle.loads(later)


def test_sphere_run_resumes(rondo, tmp_path):
    rondo("sphere", "--resume", STORED / "run-v1.nc", "--steps", 3, "-o", tmp_path / "on.nc")
    with netCDF4.Dataset(tmp_path / "on.nc") as run:
        assert (run["step"][-1], run["time"][-1], run["D"][:].tolist()) == (7, 7 * 0.25, [0.5, 1])
        start = np.sin(np.radians(run["lat"][:]))[:, None] * np.ones(len(run["lon"]))
        for field, diffusivity in zip(run["u"][-1], [0.5, 1], strict=True):
            np.testing.assert_allclose(field, start / (1 + 2 * 0.25 * diffusivity) ** 7, atol=1e-6)


def test_later_sphere_run_is_refused(rondo, tmp_path):
    later = shutil.copy(STORED / "run-v1.nc", tmp_path)
    with netCDF4.Dataset(later, "a") as run:
        run.rondo_sphere_format = 2
    assert "it has format 2, and this version" in rondo("sphere", "--resume", later, status=1).stderr


def test_converted_model_and_its_adapter_score_as_in_transformers(rondo, tmp_path):
    expected = json.loads((STORED / "model-expected.json").read_text())
    assert json.loads(rondo("tokenize", MODEL, TEXT, "--json").stdout)["tokens"] == expected["tokens"]
    (tmp_path / "text").write_text(TEXT)
    for key, options in {"perplexity": [], "adapted_perplexity": ["--lora", STORED / "adapter"]}.items():
        result = rondo("perplexity", MODEL, tmp_path / "text", "--context", CONTEXT, "--json", *options)
        # The weights were rounded to f16.
        assert json.loads(result.stdout)["perplexity"] == pytest.approx(expected[key], rel=5e-3)


def test_later_model_and_adapter_are_refused(rondo, tmp_path):
    (tmp_path / "later.gguf").write_bytes(replaced_once(MODEL.read_bytes(), b"GGUF\3", b"GGUF\4"))
    assert "has GGUF version 4" in rondo("inspect", tmp_path / "later.gguf", status=1).stderr
    config = shutil.copytree(STORED / "adapter", tmp_path / "adapter") / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"use_later_method": True}))
    assert "use_later_method" in rondo("run", MODEL, "A", "--lora", config.parent, status=1).stderr


def test_manifest_keeps_its_keys(rondo, tmp_path):
    def assert_extends(new, old):
        assert {key: type(new.get(key)) for key in old} == {key: type(value) for key, value in old.items()}

    old = json.loads((STORED / "manifest-v1.json").read_text())
    new = json.loads(
        rondo("kernels", "export", tmp_path, "--only", old["kernels"][0]["name"], "--json").stdout
    )
    assert new["version"] == old["version"] == 1
    assert_extends(new, old)
    assert_extends(new["kernels"][0], old["kernels"][0])
    assert_extends(new["kernels"][0]["bindings"][0], old["kernels"][0]["bindings"][0])
