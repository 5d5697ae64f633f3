"""Short runs of the Python examples. Their full runs are for a GPU."""

import dataclasses
import gzip
import importlib
import re
import struct
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
ENTROPY = 0.5197


@pytest.fixture
def example(one_device, monkeypatch):
    """example(name) imports one. They run in this process, which loads the libraries only once."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """run(module, *args) checks that there is a plot, and returns the figures that are printed with a mark."""

    def run(module, *args):
        plot = tmp_path / "loss.png"
        monkeypatch.setattr(sys, "argv", [module.__name__, *map(str, args), "--plot", str(plot)])
        module.main()
        printed = capsys.readouterr()
        assert "100%" in printed.err
        pixels = imread(plot)
        assert (pixels[..., 2] - pixels[..., 0] > 0.3).sum() > 100  # The curve is blue.
        return [float(figure) for figure in re.findall(r": (\S+?)%? \(mark", printed.out)]

    return run


@pytest.fixture(scope="module")
def few_clothes(tmp_path_factory):
    """A folder with the first images of Fashion-MNIST."""
    if not FASHION_MNIST.exists():
        pytest.skip("the Debian package dataset-fashion-mnist is not installed")
    folder = tmp_path_factory.mktemp("fashion-mnist")
    for source in FASHION_MNIST.glob("*.gz"):
        count = 4000 if source.name.startswith("train") else 500
        with gzip.open(source) as file:
            magic, _ = struct.unpack(">II", file.read(8))
            rest = file.read(8 + count * 28 * 28 if "images" in source.name else count)
        (folder / source.name).write_bytes(gzip.compress(struct.pack(">II", magic, count) + rest, 0))
    return folder


@pytest.mark.parametrize(("model", "steps", "least"), [("mlp", 100, 75), ("cnn", 20, 60)])
def test_fashion_mnist_learns(example, run, few_clothes, model, steps, least):
    [accuracy] = run(example("fashion_mnist"), model, "--data", few_clothes, "--steps", steps)
    assert accuracy > least


def test_fashion_mnist_fails_if_a_full_run_misses_the_mark(example, run, few_clothes, monkeypatch):
    module = example("fashion_mnist")
    monkeypatch.setitem(module.RECIPES, "mlp", dataclasses.replace(module.RECIPES["mlp"], steps=20))
    with pytest.raises(SystemExit, match="misses its mark"):
        run(module, "mlp", "--data", few_clothes)


@pytest.mark.parametrize(
    "content", [None, b"no gzip", gzip.compress(bytes(900), mtime=0)[:-9], gzip.compress(bytes(99), mtime=0)]
)
def test_fashion_mnist_says_where_to_get_missing_or_damaged_data(example, run, tmp_path, content):
    if content is not None:
        (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(SystemExit, match=r"(?s)train-images.*apt install dataset-fashion-mnist"):
        run(example("fashion_mnist"), "--data", tmp_path)


@pytest.mark.parametrize(("model", "steps"), [("transformer", 100), ("lstm", 80), ("mingru", 160)])
def test_symbol_sequences_are_learnt_and_tuned_and_decoded(example, run, model, steps):
    trained, tuned, cache_error = run(example("symbol_sequences"), model, "--steps", steps)
    # Guessing costs 2.08, and knowing only the first permutation costs 4.2 on the second.
    assert ENTROPY - 0.02 < trained < 0.8
    assert ENTROPY - 0.02 < tuned < 1.2
    assert cache_error < 1e-4


def test_symbol_sequences_catch_a_leaking_mask(example, run, monkeypatch):
    module = example("symbol_sequences")
    attend = module.F.scaled_dot_product_attention
    monkeypatch.setattr(module.F, "scaled_dot_product_attention", lambda *qkv, is_causal: attend(*qkv))
    monkeypatch.setattr(module, "HELD_OUT", 256)
    with pytest.raises(SystemExit, match="the loss after training.*the cached logits"):
        run(module, "transformer", "--steps", 60)
