"""Short runs of the Python examples. Their full runs are for a GPU."""

import dataclasses
import gzip
import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import rondo
from matplotlib.image import imread

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ENTROPY = 0.5197


@pytest.fixture
def example(one_device, monkeypatch):
    """example(name) imports one. They run in this process, which loads the libraries only once."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def output_of(example, monkeypatch, capsys, tmp_path):
    """output_of(name, *args) runs an example, which exits if it misses its mark, and checks that it drew."""

    def output_of(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args), f"--plot={tmp_path}/plot.png"])
        example(name).main()
        red, _, blue, _ = imread(tmp_path / "plot.png").T
        assert (blue - red > 0.3).sum() > 100  # The curve is blue.
        return capsys.readouterr()

    return output_of


@pytest.fixture
def train(output_of):
    """As output_of, for those that show a progress bar. It gives their marked figures."""

    def train(name, *args):
        printed = output_of(name, *args)
        assert "100%" in printed.err
        return marked_figures(printed)

    return train


def marked_figures(printed):
    return [float(figure) for figure in re.findall(r": (\S+?)%? \(mark", printed.out)]


# Training.


@pytest.mark.parametrize(("model", "steps", "least"), [("mlp", 100, 75), ("cnn", 20, 60)])
def test_fashion_mnist_learns(train, few_clothes, model, steps, least):
    [accuracy] = train("fashion_mnist", model, "--data", few_clothes, "--steps", steps)
    assert accuracy > least


def test_fashion_mnist_fails_if_a_full_run_misses_the_mark(example, train, few_clothes, monkeypatch):
    module = example("fashion_mnist")
    monkeypatch.setitem(module.RECIPES, "mlp", dataclasses.replace(module.RECIPES["mlp"], steps=20))
    with pytest.raises(SystemExit, match="misses its mark"):
        train("fashion_mnist", "mlp", "--data", few_clothes)


@pytest.mark.parametrize(
    "content", [None, b"no gzip", gzip.compress(bytes(900), mtime=0)[:-9], gzip.compress(bytes(99), mtime=0)]
)
def test_fashion_mnist_says_where_to_get_missing_or_damaged_data(train, tmp_path, content):
    if content is not None:
        (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(SystemExit, match=r"(?s)train-images.*apt install dataset-fashion-mnist"):
        train("fashion_mnist", "--data", tmp_path)


@pytest.mark.parametrize(("model", "steps"), [("transformer", 100), ("lstm", 80), ("mingru", 160)])
def test_symbol_sequences_are_learnt_and_tuned_and_decoded(train, model, steps):
    trained, tuned, cache_error = train("symbol_sequences", model, "--steps", steps)
    # Guessing costs 2.08, and knowing only the first permutation costs 4.2 on the second.
    assert ENTROPY - 0.02 < trained < 0.8
    assert ENTROPY - 0.02 < tuned < 1.2
    assert cache_error < 1e-4


def test_symbol_sequences_catch_a_leaking_mask(example, train, monkeypatch):
    module = example("symbol_sequences")
    attend = module.F.scaled_dot_product_attention
    monkeypatch.setattr(module.F, "scaled_dot_product_attention", lambda *qkv, is_causal: attend(*qkv))
    monkeypatch.setattr(module, "HELD_OUT", 256)
    with pytest.raises(SystemExit, match="the loss after training.*the cached logits"):
        train("symbol_sequences", "transformer", "--steps", 60)


# Spiking networks.


def test_leaky_neurons_and_stdp_follow_their_formulas(output_of):
    *periods, error = marked_figures(output_of("lif_and_stdp"))
    assert periods == [220, 139, 58] and error < 1e-5


def test_periods_and_the_window_are_the_same_on_every_device(example, device):
    module = example("lif_and_stdp")
    assert rondo.get_default_device() == device
    assert module.simulate()[1] == [220, 139, 58]
    np.testing.assert_allclose(
        module.measure_window(np.array([-20, 20])), np.array([-0.012, 0.01]) / np.e, 1e-5
    )


def test_a_narrow_spiking_cnn_learns(train, few_clothes):
    [accuracy] = train("spiking_fashion_mnist", "--data", few_clothes, "--channels", 8, "--steps", 60)
    assert accuracy > 50


def test_a_full_run_of_the_spiking_cnn_is_held_to_its_mark(example, train, few_clothes, monkeypatch):
    monkeypatch.setattr(example("spiking_fashion_mnist"), "CHANNELS", 1)
    with pytest.raises(SystemExit, match="misses its mark"):
        train("spiking_fashion_mnist", "--data", few_clothes, "--bf16")


# Hypervectors, memory, online learning and search.


def test_one_hypervector_holds_as_many_pairs_as_theory_says(output_of):
    printed = output_of("hypervector_capacity", "--pairs", 51, 101, "--trials", 20).out
    recalls, marks = zip(*re.findall(r": (\S+) \(mark: (\S+)", printed), strict=True)
    assert marks == ("0.879", "0.480") * 2
    # Four standard errors of so few trials.
    assert list(map(float, recalls)) == pytest.approx([0.879, 0.480] * 2, abs=0.045)


def test_sangers_rule_finds_the_components_of_the_digits(output_of):
    variances = re.findall(r"variance (\S+)", output_of("principal_components").out)
    assert variances == ["0.149", "0.136", "0.118", "0.084"]


@pytest.mark.parametrize("name", ["place_cells", "adaptive_filter"])
def test_positions_and_taps_are_recovered(output_of, name):
    assert marked_figures(output_of(name))[0] < 1e-4


def test_too_few_samples_miss_the_mark(output_of):
    with pytest.raises(SystemExit, match="miss their mark"):
        output_of("adaptive_filter", "--samples", 20)


def test_clothes_are_classified_as_numpy_classifies_them(output_of, few_clothes):
    def read(name, header):
        content = gzip.decompress((few_clothes / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header).astype(np.float64)

    entries, queries = (read(f"{part}-images-idx3", 16).reshape(-1, 784) for part in ("train", "t10k"))
    labels, answers = (read(f"{part}-labels-idx1", 8) for part in ("train", "t10k"))
    nearest = ((entries**2).sum(1) - 2 * queries[:200] @ entries.T).argmin(1)

    printed = output_of("nearest_neighbors", "--data", few_clothes, "--queries", 200, "--clusters", 20).out
    assert f"right: {(labels[nearest] == answers[:200]).sum()} of 200" in printed
    agreeing = [int(count) for count in re.findall(r"(\d+) agree", printed)]
    assert agreeing == sorted(agreeing) and 100 < agreeing[0] < agreeing[-1] == 200
