"""What table_hypervectors.py cannot compare: storage, random draws, factorisation and the Python class."""

import numpy as np
import pytest
import rondo
import torch
from rondo import vsa

from .harness import assert_close

pytestmark = pytest.mark.usefixtures("one_device")

SPACES = {
    "MAP": {"dimensions": 1000},
    "BSC": {"dimensions": 1000},
    "HRR": {"dimensions": 1000},
    "BSBC": {"dimensions": 64, "block_size": 16},
    "SoftBSBC": {"dimensions": 64, "block_size": 16},
}
every_model = pytest.mark.parametrize("model", SPACES)


@pytest.fixture(autouse=True)
def seeded(one_device):
    rondo.manual_seed(0)


def make(maker, count, model):
    return maker(count, vsa=model, **SPACES[model])


def chance_of(model):
    return 1 / 16 if "BSBC" in model else 0


@pytest.mark.parametrize("dimensions", [1, 31, 32, 33, 64, 95])
def test_bits_are_packed_as_numpy_packs_them_and_spare_ones_stay_clear(dimensions):
    def words_of(bits):
        return np.packbits(np.pad(bits, [(0, 0), (0, -dimensions % 32)]), -1, "little").view("<u4")

    bits = np.random.default_rng(0).random((3, dimensions)) < 0.5
    x = vsa.from_dense(rondo.tensor(bits), "BSC")
    assert_close(x.data, words_of(bits))
    assert_close(x.negative().data, words_of(~bits))
    for shifts in 0, 1, -1, 31, 32, 33, -64, dimensions, 10**12:
        assert_close(x.permute(shifts).data, words_of(np.roll(bits, shifts % dimensions, -1)))
    all_set = rondo.full(x.data.shape, -1, dtype=rondo.int32)
    assert_close(vsa.from_words(all_set, dimensions).data, words_of(np.ones_like(bits)))
    drawn = vsa.random(3, dimensions, "BSC")
    assert_close(drawn.data, words_of(drawn.to_dense().numpy()))


def test_a_set_bit_is_minus_one_so_binding_commutes_with_packing():
    a, b = vsa.random(2, 77)
    packed = vsa.bind(vsa.convert(a, "BSC"), vsa.convert(b, "BSC"))
    assert_close(vsa.convert(packed, "MAP").data, vsa.bind(a, b).data.numpy())


def test_soft_blocks_bind_as_hard_ones_do():
    sequence = make(vsa.random, 5, "BSBC")
    soft = vsa.bind_sequence(vsa.convert(sequence, "SoftBSBC"))
    expected = sum(np.roll(row, 4 - i) for i, row in enumerate(sequence.data.numpy())) % 16
    assert_close(vsa.bind_sequence(sequence).data, expected)
    assert_close(soft.to_dense(), np.eye(16)[expected])


def test_the_exact_inverse_leaves_out_a_missing_frequency():
    assert_close(vsa.exact_inverse(vsa.from_dense(rondo.ones(4), "HRR")).data, [1 / 16] * 4)


@every_model
def test_random_hypervectors_are_unrelated(model):
    x = make(vsa.random, 40, model)
    cosines = vsa.cosine_similarity(x, x).numpy()
    others = cosines[np.triu_indices(40, 1)]
    deviation = (15 / 16**2 / 64 if "BSBC" in model else 1 / 1000) ** 0.5
    np.testing.assert_allclose(np.diag(cosines), 1, atol=1e-5)
    assert others.mean() == pytest.approx(chance_of(model), abs=0.2 * deviation)
    assert others.std() == pytest.approx(deviation, rel=0.15)


def test_a_cosine_does_not_depend_on_the_lengths(device):
    directions = np.random.default_rng(0).uniform(-1, 1, (6, 9))
    scales = np.array([[1], [1e-10], [1e-5], [2e19], [1e30], [3e38]])
    x = vsa.from_dense(rondo.tensor(directions * scales), "HRR")
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    assert_close(vsa.cosine_similarity(x, x), directions @ directions.T)


def test_a_cosines_gradient_falls_with_the_length(device):
    scales = np.array([[1], [1e-10], [1e-5], [1e18], [2e19], [1e30]])
    values = np.random.default_rng(0).uniform(-1, 1, (2, 6, 9)) * scales
    ours, theirs = rondo.tensor(values, requires_grad=True), torch.tensor(values, requires_grad=True)
    vsa.cosine_similarity(*(vsa.from_dense(side, "HRR") for side in ours)).sum().backward()
    a, b = theirs / theirs.norm(dim=-1, keepdim=True)
    (a @ b.T).sum().backward()
    np.testing.assert_allclose(ours.grad.numpy() * scales, theirs.grad.numpy() * scales, atol=1e-5)


@pytest.mark.parametrize("model", ["MAP", "HRR"])
def test_factors_do_not_depend_on_the_length(model):
    domains = vsa.stack([make(vsa.random, 4, model) for _ in range(2)])
    huge = vsa.from_dense(vsa.bind(domains[0, 3], domains[1, 2]).data * 1e30, model)
    similarity, indices = vsa.factorize(huge, domains, 4)
    assert indices.tolist() == [3, 2]
    assert_close(similarity, 1.0)


@every_model
def test_the_identity_changes_nothing(model):
    x = make(vsa.random, 2, model)
    assert_close(vsa.bind(x, make(vsa.identity, 1, model)).data, x.data.numpy())


@pytest.mark.parametrize("model", SPACES)
def test_levels_drift_apart_evenly(model):
    levels = vsa.level(5, 4000, model, block_size=SPACES[model].get("block_size", 0))
    expected = np.linspace(1, chance_of(model), 5)
    np.testing.assert_allclose(vsa.cosine_similarity(levels[0], levels).numpy(), expected, atol=0.07)


@pytest.mark.parametrize(
    ("model", "bundle"),
    [("BSC", lambda x: x[0].bundle(x[1])), ("BSBC", lambda x: vsa.bundle(*x)), ("BSC", vsa.multibundle)],
)
def test_ties_go_either_way_and_afresh_on_each_replay(model, bundle):
    pair = vsa.random(2, 4001, model, block_size=SPACES[model].get("block_size", 0))
    a, b = pair.to_dense().numpy()
    program = rondo.compile(bundle)
    first, second = (program(pair).to_dense().numpy() for _ in range(2))
    assert ((first == a) | (first == b)).all()
    for taken in first == a, first == second, first > np.minimum(a, b):
        assert taken[a != b].mean() == pytest.approx(0.5, abs=0.05)


@every_model
def test_a_record_gives_its_values_back(model):
    keys, codebook = make(vsa.random, 3, model), make(vsa.random, 50, model)
    chosen = rondo.tensor([7, 49, 0])
    found = rondo.compile(lambda record: vsa.cleanup(vsa.unbind(record, keys), codebook))
    assert rondo.equal(found(vsa.hash_table(keys, codebook[chosen])).data, codebook[chosen].data)


@every_model
def test_a_resonator_finds_three_factors_among_a_thousand_products(model):
    domains = vsa.stack([make(vsa.random, 10, model) for _ in range(3)])
    truth = rondo.randint(10, (8, 3))
    products = vsa.multibind(domains[rondo.arange(3), truth])
    similarities, indices = vsa.factorize(vsa.stack([products, make(vsa.random, 8, model)]), domains, 12)
    assert indices[0].tolist() == truth.tolist()
    assert_close(similarities[0], np.ones(8))
    assert similarities[1].max() < 0.3


@every_model
def test_a_codebook_may_have_one_entry(model):
    domains = vsa.stack([make(vsa.random, 1, model) for _ in range(2)])
    assert_close(vsa.factorize(vsa.multibind(domains[:, 0]), domains, 2)[0], 1.0)


def test_an_index_chooses_whole_hypervectors():
    x = vsa.stack([vsa.random(3, 40, "BSC")] * 2, 1)
    dense = x.to_dense().numpy()
    assert (x.shape, len(x), x.to("cpu").device) == ((3, 2, 40), 3, rondo.device("cpu"))
    for index in 1, (2, 0), np.s_[1:, None], np.s_[..., 1, :], np.s_[0, ...], [2, 0], dense[..., 0]:
        assert_close(x[index].to_dense(), dense[index])
    for index in (0, 0, 0), np.s_[..., :1], np.s_[:, :, ::-1], np.s_[..., None], rondo.ones(3, 2, 2).bool():
        with pytest.raises(IndexError, match="whole hypervectors"):
            x[index]
    with pytest.raises(TypeError, match="one hypervector"):
        list(x[0, 0])
