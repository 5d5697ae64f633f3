"""The Python package's tensor library, indexing and interchange, against PyTorch."""

import copy
import pickle
import weakref

import numpy as np
import pytest
import rondo
import torch
from tensor_cases import INDICES, INPUTS, PRINTED, VALUES
from tensor_comparison import assert_same, compare, names_for


@pytest.mark.parametrize("case", VALUES)
def test_values_and_gradients(one_device, case):
    compare(f"result = {case}")


def divisions(library, dividends, divisors):
    """The remainders and the whole quotients of every pair, as [remainder, fmod, floor, trunc]."""
    a, b = library.tensor(dividends)[:, None], library.tensor(divisors)
    return library.stack([a % b, a.fmod(b), a // b, a.div(b, rounding_mode="trunc")]).cpu().numpy()


def test_division_of_zeros_infinities_and_huge_quotients(device):
    sizes = np.float32([0, 1e-30, 0.1, 0.5, 1, 3, 1e7, 1e18, 1e30, 2e38, 3e38, np.inf, np.nan])
    values = np.concatenate([sizes, -sizes])
    ours, theirs = (divisions(library, values, values) for library in (rondo, torch))
    with np.errstate(all="ignore"):
        quotients = abs(values[:, None].astype(np.float64) / values)
    theirs[:2, quotients >= 2**60] = np.nan  # The stated limit.
    np.testing.assert_array_equal(ours[:2], theirs[:2])
    np.testing.assert_allclose(ours[2], theirs[2], rtol=4e-7)  # A GPU divides to 2.5 ulp.
    np.testing.assert_array_equal(
        np.signbit(ours[:3][theirs[:3] == 0]), np.signbit(theirs[:3][theirs[:3] == 0])
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32])
def test_division_of_the_extreme_integers_wraps_and_by_zero_gives_zero(device, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 7, limits.max]).astype(dtype)
    wide = values.astype(np.int64)  # In which the least integer over -1 fits.
    ours, theirs = divisions(rondo, values, values), divisions(torch, wide, np.where(wide == 0, 1, wide))
    np.testing.assert_array_equal(ours, np.where(wide == 0, 0, theirs).astype(dtype), strict=True)


def test_formulas_that_rely_on_exact_rounding_hold_on_every_device(device):
    compare("result = T.stack([edge.log1p(), edge.expm1(), edge.log2(), edge.nan_to_num()])")
    compare("result = edge_large % 6.283")


@pytest.mark.parametrize("name", ["log1p", "expm1", "sinh", "log2"])
def test_small_results_keep_their_relative_accuracy(one_device, name):
    x = np.geomspace(1e-20, 0.9, 500, dtype=np.float32)
    x = np.concatenate([x, -x]) + np.float32(name == "log2")
    expected = getattr(np, name)(x.astype(np.float64))
    np.testing.assert_allclose(getattr(rondo, name)(rondo.tensor(x)).numpy(), expected, rtol=2e-6)


@pytest.mark.parametrize("index", INDICES)
def test_indexing(one_device, index):
    compare(
        f"a, b, c = x.clone(), x.clone(), y.mT.clone().mT\n"
        f"a[{index}] = 7\n"
        f"b[{index}] += y[{index}]\n"
        f"c[{index}] = scalar\n"
        f"result = x[{index}], a, b, c"
    )


@pytest.mark.parametrize("index", ["::-1", ":, 3:0:-2", "..., -2::-3", "0:2:-1"])
def test_slices_with_negative_steps_follow_numpy(one_device, index):
    np.testing.assert_array_equal(
        eval(f"x[{index}]", {"x": rondo.tensor(INPUTS["x"])}).numpy(), eval(f"x[{index}]", dict(INPUTS))
    )


def test_assignment_writes_through_views(one_device):
    compare("a = x.clone()\na.mT[1][[0, 2], [1, 3]] = row[:2]\na[0, 0] = T.ones(1, 1, 5)\nresult = a")


@pytest.mark.parametrize(
    "index",
    ["3", "-4", "0, 0, 0, 0", "[0, 3]", ":, np.array([-5])", "[0, 1], [0, 1, 2]", "..., ...", "1.5", "x", "mask[0]", "'a'", "2**70"],
)  # fmt: skip
def test_a_bad_index_raises_index_error(one_device, index):
    for source in (f"x[{index}]", f"x.detach()[{index}] = 0"):
        with pytest.raises(IndexError):
            exec(source, names_for(rondo, source))


def test_an_index_outside_its_axis_on_the_device_touches_nothing(one_device):
    x = rondo.arange(1, 7).view(2, 3)
    rows, columns = rondo.tensor([0, 0, 1, -3]), rondo.tensor([1, 3, -4, 0])
    assert x[rows, columns].tolist() == [2, 0, 0, 0]
    x[rows, columns] = 9
    assert x.tolist() == [[1, 9, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x + n", r"add: shapes \[3, 4, 5\] and \[5, 3\]"),
        ("x.sum(3)", r"sum: there is no axis 3 in shape \[3, 4, 5\]"),
        ("x.mean((1, -2))", "mean: axis 1 .* twice"),
        ("hollow.max(1)", "max: axis 1 .* is empty"),
        ("T.mm(x, n)", r"mm: .*\[3, 4, 5\] and \[5, 3\]"),
        ("T.einsum('ij,jk', m, m)", r"einsum: .*\[4, 5\]"),
        ("T.einsum('ij->k', m)", "einsum: .*'k'"),
        ("T.einsum('ij,jk', m)", "einsum: .*1 operands"),
        ("x.split([1, 1])", r"split: the sizes \[1, 1\]"),
        ("x.unfold(0, 4, 1)", "unfold: .*no windows of 4"),
        ("i.mul_(0.5)", "mul_: the result is f32"),
        ("row.detach().add_(m)", r"add_: the result is f32 \[4, 5\]"),
        ("i.round(decimals=-1)", "round: with decimals, expected floats, got i64"),
        ("i ** -1", "pow: .*negative"),
        ("i.byte() ** -1", "pow: -1 is outside"),
        ("i.byte().fmod(-3)", "fmod: -3 is outside"),
        ("i.int() % 2**40", "remainder: .* is outside"),
        ("T.arange(0, 5, 0)", "arange: cannot count"),
        ("T.tensor([2**40])", "does not fit"),
        ("bool(row)", "neither true nor false"),
        ("T.multinomial(T.tensor([0.0, 1.0]), 2)", "multinomial: the weights"),
        ("x.unsqueeze_(0)", r"unsqueeze_: .*write x = x.unsqueeze"),
        ("T.tensordot(x, n)", r"tensordot: .*\[3, 4, 5\].*\[5, 3\] differ"),
        ("T.cross(m, m)", "cross: expected size 3"),
        ("x.rot90(1, (0, -3))", "rot90: expected two different axes"),
        ("x.tensor_split(0)", "tensor_split: cannot make 0 parts"),
        ("hollow.median(1)", "median: axis 1 .* is empty"),
        ("x.quantile(50)", "quantile: q is 50"),
        ("rows.bincount()", "bincount: the input holds -1"),
        ("T.searchsorted(m, n)", r"searchsorted: the sequence \[4, 5\]"),
        ("T.compile(T.unique)(i)", "unique: the result's shape depends"),
        (
            "T.nn.functional.interpolate(x, 2, mode='bilinear')",
            r"bilinear takes .* 2 spatial axes, got \[3, 4, 5\]",
        ),
        ("T.nn.functional.interpolate(x, scale_factor=0.1)", r"cannot go from \[5\] to \[0\]"),
        ("T.nn.functional.pixel_shuffle(x, 2)", "pixel_shuffle: expected channels"),
        ("T.nn.utils.rnn.pack_padded_sequence(x, [1, 2, 3, 3])", "pass enforce_sorted=False"),
        ("T.nn.utils.rnn.pack_padded_sequence(x, [4, 3, 2, 0])", "expected 4 lengths from 1 to 3"),
        ("T.device('tpu')", "unknown device"),
    ],
)
def test_errors_name_the_operation_and_the_shapes(one_device, source, message):
    with pytest.raises(rondo.Error, match=message):
        exec(source, names_for(rondo, source))


@pytest.mark.parametrize(
    "source",
    [
        "T.add(x, y, out=x)",
        "x.to(memory_format=1)",
        "x + 'a'",
        "T.tensor([1j])",
        "T.tensor(['a'])",
        "x.to(1.5)",
        "x.double()",
        "x.sum(dim=0, axis=1)",
    ],
)
def test_unsupported_arguments_raise(one_device, source):
    with pytest.raises(TypeError):
        exec(source, names_for(rondo, source))


@pytest.mark.parametrize("case", PRINTED)
def test_printing(one_device, case):
    assert repr(eval(case, {"T": rondo})) == repr(eval(case, {"T": torch})).replace("torch", "rondo")


@pytest.mark.parametrize(
    "name", ["float32", "float16", "bfloat16", "int64", "int32", "int8", "uint8", "bool"]
)
def test_dlpack_and_pickle_carry_every_type(one_device, name):
    theirs = torch.tensor(INPUTS["positive"] * 10 - 1).to(getattr(torch, name)).T[::2]
    ours = rondo.from_dlpack(theirs)
    assert_same(ours, theirs)
    assert_same(rondo.tensor(INPUTS["positive"] * 10 - 1, dtype=ours.dtype).T[::2], theirs)
    assert_same(rondo.from_dlpack(torch.utils.dlpack.to_dlpack(theirs)), theirs)
    assert_same(pickle.loads(pickle.dumps(ours)), theirs)
    assert torch.equal(torch.from_dlpack(ours.T), theirs.T)


def test_arrays_are_copied_both_ways(one_device):
    array = np.arange(6.0).reshape(2, 3)
    x = rondo.from_numpy(array[:, ::-1])
    array[:] = -1
    for exported in (x.numpy(), np.asarray(x), np.from_dlpack(x)):
        exported[:] = -1
    assert (x.dtype, x.tolist()) == (rondo.float32, [[2, 1, 0], [5, 4, 3]])
    with pytest.raises(BufferError):
        np.from_dlpack(x, copy=False)
    with pytest.raises(OverflowError):
        rondo.tensor([300], dtype=rondo.uint8)


class Tagged(rondo.Tensor):
    def __init__(self, values, tag):
        super().__init__(values)
        self.tag = tag


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_the_subclass_and_share_nothing(one_device, duplicate):
    x = Tagged(rondo.ones(2, requires_grad=True), ["tag"])
    first, second = duplicate([x, x])
    x.data.zero_()
    assert first is second
    assert (type(first), first.tag, first.requires_grad, first.tolist()) == (Tagged, ["tag"], True, [1, 1])
    assert weakref.ref(x)() is x
    assert len({x, first, second}) == 2


def test_moving_between_devices(device):
    x = rondo.tensor([1.0, 2.0], device="cpu", requires_grad=True)
    assert x.cpu() is x and x.float() is x and x.to(copy=True) is not x
    moved = x.to(device)
    assert moved.device == device == rondo.device(str(device)) == rondo.zeros(1).device
    assert moved.is_cuda == (device.type == "cuda") == (str(device) != "cpu")
    moved.backward(rondo.tensor([3.0, 4.0]))
    assert (x.grad.device, x.grad.tolist()) == (rondo.device("cpu"), [3, 4])


def test_peak_memory_outlasts_the_tensor(one_device):
    rondo.cuda.synchronize(one_device)
    rondo.cuda.reset_peak_memory_stats(one_device)
    assert rondo.cuda.max_memory_allocated(one_device) == rondo.cuda.memory_allocated(one_device)
    rondo.empty(1 << 26)
    assert rondo.cuda.max_memory_allocated(one_device) >= 4 << 26


def test_a_seed_repeats_every_distribution(one_device):
    def draw(**options):
        weights = rondo.ones(9)
        draws = rondo.rand(3, **options), rondo.randint(99, (3,), **options), rondo.randperm(9, **options)
        return [x.tolist() for x in (*draws, weights.multinomial(3, **options), weights.normal_(**options))]

    rondo.manual_seed(5)
    first, second = draw(), draw()
    rondo.manual_seed(5)
    apart = draw(generator=rondo.Generator().manual_seed(6))
    assert draw() == first != second
    assert draw(generator=rondo.Generator().manual_seed(6)) == apart != first


def assert_frequencies(draws, chances):
    chances = np.asarray(chances) / np.sum(chances)
    counts = np.bincount(draws.ravel(), minlength=len(chances))
    assert np.all(
        np.abs(counts - draws.size * chances) <= 4.5 * np.sqrt(draws.size * chances * (1 - chances))
    )


def test_distributions(one_device):
    rondo.manual_seed(0)
    count = 20000
    assert_frequencies(rondo.randint(-3, 4, (count,)).numpy() + 3, [1] * 7)
    wide = rondo.randint(-(2**31), 2**30, (count,)).numpy() + 2**31
    assert_frequencies(wide >> 29, [1] * 6)
    assert_frequencies(wide % 3, [1] * 3)
    assert_frequencies(rondo.full((count,), 0.3).bernoulli().long().numpy(), [7, 3])
    assert_frequencies(rondo.empty(count).uniform_(2, 6).long().numpy(), [0, 0, 1, 1, 1, 1])
    assert rondo.rand(count, dtype=rondo.bfloat16).max().item() < 1
    normal = rondo.empty(count).normal_(3, 2).numpy()
    assert abs(normal.mean() - 3) < 0.06 and abs(normal.std() - 2) < 0.06
    order = rondo.randperm(count).numpy()
    assert sorted(order) == list(range(count))
    assert abs(np.corrcoef(order, np.arange(count))[0, 1]) < 0.03

    chances = [1.0, 0, 5, 2, 0]
    weights = rondo.tensor(chances)
    assert_frequencies(weights.multinomial(count, replacement=True).numpy(), chances)
    assert_frequencies(weights.expand(count, 5).multinomial(1).numpy(), chances)
    without = weights.expand(count, 5).multinomial(3).numpy()
    assert_frequencies(without[:, 0], chances)
    assert (np.sort(without) == [0, 2, 3]).all()
