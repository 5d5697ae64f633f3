"""rondo.compile: what is traced, what a replay sees, and what is refused."""

import copy
import dataclasses
import gc
import weakref
from collections import namedtuple

import numpy as np
import pytest
import rondo


def test_a_compiled_training_step_matches_the_eager_one(device):
    def train(wrap):
        random = np.random.default_rng(0)
        weight = rondo.tensor(random.standard_normal((3, 2)), requires_grad=True)

        @wrap
        def step(x):
            loss = (x @ weight).square().mean()
            loss.backward()
            with rondo.no_grad():
                weight.sub_(weight.grad, alpha=0.1)
            weight.grad = None
            return loss

        losses = [step(rondo.tensor(random.standard_normal((8, 3)))) for _ in range(4)]
        return [loss.item() for loss in losses] + weight.flatten().tolist()

    compiled = train(rondo.compile)
    rondo.set_default_device("cpu")
    np.testing.assert_allclose(compiled, train(lambda step: step), rtol=1e-5)


Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass
class Batch:
    values: rondo.Tensor
    name: str


def test_arguments_and_results_nest(one_device):
    @rondo.compile
    def function(batch, *, pair):
        return {"sum": [batch.values + pair.first, None], "pair": Pair(batch.name, pair.second[0] * 2)}

    for number in (1, 2):
        x = rondo.tensor(number)
        result = function(Batch(x, "a"), pair=Pair(x, [x]))
        assert result == {"sum": [2 * number, None], "pair": Pair("a", 2 * number)}
        assert isinstance(result["pair"], Pair)


def test_only_a_new_shape_or_plain_value_traces_again(one_device):
    traces = []

    @rondo.compile(fullgraph=True)
    def scale(x, factor):
        traces.append((len(x), factor))
        return x * factor if len(x) == 1 else (x * factor, len(x))

    one, two = rondo.tensor([1]), rondo.tensor([1, 2])
    for _ in range(2):
        assert (scale(one, 2).dtype, scale(one, 2.0).dtype) == (rondo.int64, rondo.float32)
        assert scale(two, 2)[1] == 2
        assert scale(one + 1, 3).item() == 6
    assert traces == [(1, 2), (1, 2.0), (2, 2), (1, 3)]
    with pytest.raises(TypeError, match="hashable"):
        scale(one, np.ones(1))
    with pytest.warns(UserWarning, match="scale has been traced 32 times"):
        assert [scale(one, factor).item() for factor in range(70)] == list(range(70))
    with pytest.raises(ValueError, match="fixed shapes"):
        rondo.compile(abs, dynamic=True)


def test_replays_draw_fresh_numbers(one_device):
    generator = rondo.Generator().manual_seed(1)
    draw = rondo.compile(lambda: rondo.cat([rondo.rand(2), rondo.rand(2, generator=generator)]))
    assert len({value for _ in range(3) for value in draw().tolist()}) == 12


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sum().item(), "compiled"),
        (lambda x: x if x.any() else -x, "compiled"),
        (lambda x: x[x > 0], "shape depends on a tensor's values"),
        (lambda x: x.nonzero(), "shape depends on a tensor's values"),
    ],
)
def test_reading_while_tracing_is_an_error(one_device, function, message):
    with pytest.raises(rondo.Error, match=message):
        rondo.compile(function)(rondo.ones(2))
    assert (rondo.ones(2) + 1).tolist() == [2, 2]


def test_masks_assign_and_tensors_print_while_tracing(one_device):
    @rondo.compile
    def clip(x):
        assert "size=(3,)" in repr(x)
        x[x < 0] = 0
        return x[[2, 0]]

    x = rondo.tensor([-1.0, 2, 3])
    assert (clip(x).tolist(), x.tolist()) == ([3, 0], [0, 2, 3])


def test_a_program_describes_and_repeats_itself(one_device):
    count = rondo.zeros(4)

    @rondo.compile
    def step():
        count.add_(rondo.keep("one", rondo.ones(4)))

    step.run(1000)
    assert (count.tolist(), step.kept("one").tolist()) == ([1000] * 4, [1] * 4)
    assert step.dispatches() == len(step.profile()) == 1
    assert step.profile()[0].label in step.describe()


def test_a_compiled_method_is_collected_with_its_object(one_device):
    class Counter:
        def __init__(self):
            self.total = rondo.zeros(())
            self.twice = rondo.compile(self._twice)

        @rondo.compile
        def add(self, x):
            self.total += x

        def _twice(self, x):
            self.add(x)
            self.add(x)

    first, second = Counter(), Counter()
    first.twice(rondo.tensor(2.0))
    second.add(rondo.tensor(3.0))
    assert (first.total.item(), second.total.item()) == (4, 3)
    reference = weakref.ref(first)
    del first
    gc.collect()
    assert reference() is None


def test_a_compiled_module_follows_its_mode_and_has_gradients(one_device):
    module = rondo.nn.Sequential(rondo.nn.Linear(3, 64), rondo.nn.Dropout(0.5))
    compiled = rondo.compile(module)
    x = rondo.ones(2, 3)
    assert list(compiled.state_dict()) == list(module.state_dict())
    for _ in range(2):
        assert (compiled.train()(x) == 0).any()
        assert rondo.allclose(compiled.eval()(x), module(x), atol=1e-6)
    assert compiled.eval() is compiled and compiled.dispatches() > 0
    compiled(x).sum().backward()
    assert module[0].bias.grad.tolist() == [2] * 64

    twin = copy.deepcopy(compiled)
    for parameter in twin.parameters():
        parameter.data.zero_()
    assert not twin(x).any() and compiled(x).any()


def test_a_buffer_may_be_mutated_but_not_replaced(one_device):
    module = rondo.nn.Module()
    module.register_buffer("total", rondo.zeros(1))

    @rondo.compile
    def replace(x):
        module.total = module.total + x

    @rondo.compile
    def mutate(x):
        module.total += x

    with pytest.raises(rondo.Error, match="total is replaced inside a compiled function"):
        replace(rondo.ones(1))
    for _ in range(3):
        mutate(rondo.ones(1))
    assert module.total.item() == 3


def test_a_changed_input_may_not_share_elements_with_another(one_device):
    step = rondo.compile(lambda a, b: a.add_(1) + b)
    x = rondo.zeros(4)
    with pytest.raises(rondo.Error, match="changes input 0, which shares elements with input 1"):
        step(x[:2], x[1:3])
    assert step(x[:2], x[2:]).tolist() == [1, 1]
    assert x.tolist() == [1, 1, 0, 0]
