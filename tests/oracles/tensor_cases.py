"""The tensor library's cases: each is source text that PyTorch and Rondo both evaluate, as `T`."""

import numpy as np

_random = np.random.default_rng(0)


def _normal(*shape):
    return _random.standard_normal(shape).astype(np.float32)


# Float inputs require gradients, unless their names begin with "edge".
INPUTS = {
    "x": _normal(3, 4, 5),
    "y": _normal(3, 4, 5),
    "row": _normal(5),
    "other_row": _normal(5),
    "m": _normal(4, 5),
    "n": _normal(5, 3),
    "square": _normal(4, 4),
    "scalar": _normal(),
    "hollow": _normal(3, 0, 2),
    "positive": np.abs(_normal(3, 7)) + 0.1,
    "unit": _random.uniform(-0.95, 0.95, (3, 7)).astype(np.float32),
    "ties": np.array([[1, 3, 3, 0], [2, 0, 0, 2], [0, 0, 0, 0]], np.float32),
    "edge": np.array(
        [
            0,
            -0.0,
            1e-30,
            -1e-10,
            1e-5,
            0.3,
            -0.45,
            1,
            -1,
            2.5,
            -3.5,
            8,
            89,
            -200,
            3e38,
            np.inf,
            -np.inf,
            np.nan,
        ],
        np.float32,
    ),
    "edge_large": np.array([1e7, -12345678, 3.3e9, 1e15, -7.7e12, 5, 0], np.float32),
    "edge_shifted": 1e4 + _normal(4, 100),
    "i": _random.integers(-9, 10, (3, 4, 5)),
    "j": _random.choice([-4, -3, -1, 1, 2, 5], (4, 5)),
    "bytes": _random.integers(0, 256, (4, 5)).astype(np.uint8),
    "mask": _random.random((3, 4, 5)) < 0.5,
    "rows": np.array([2, 0, -1, 2]),
    "order": np.argsort(_random.random((3, 4, 5)), -1),
}


def _each(template, *names):
    return [template.replace("$", name) for name in " ".join(names).split()]


UNARY = "abs ceil trunc frac sign square reciprocal neg expm1 exp2 atan sinh cosh floor round relu"

VALUES = [
    *_each("T.$(x)", UNARY, "tan sin cos erf tanh sigmoid exp"),
    *_each("T.$(positive)", "log log1p log2 log10 sqrt rsqrt"),
    *_each("T.$(unit)", "asin acos log1p expm1"),
    *_each("edge.$()", UNARY, "log1p log2 isnan isinf isfinite nan_to_num logical_not"),
    *_each("i.$()", "abs sign square neg ceil trunc isnan isfinite logical_not bitwise_not expm1"),
    *_each("x.clone().$_()", "abs neg exp tanh sign zero"),
    "edge.nan_to_num(1, 2, -3)",
    "edge.half().nan_to_num()",
    "T.log2(2.0 ** T.arange(-30, 30)).ceil()",
    *_each("x $ row", "+ - * / % == != < <= > >="),
    *_each("1.5 $ x", "+ - * / < >="),
    "x.detach() // row.detach(), 1.5 // x.detach(), 1.5 % x.detach(), x % -0.7",
    "ties.clamp(0, 2), ties.clamp(max=ties[0]), ties.clamp(max=2), ties.clamp(ties[1], ties[0])",
    *_each("i $ j", "+ - * / // % & | ^ <"),
    *_each("i $ 3", "+ * / // % ** << >> &"),
    *_each("mask $ mask.flip(0)", "& | ^"),
    *_each("positive ** $", "2 3 1 0 -1 -2 0.5 -0.5 1.7 unit"),
    *_each("T.$(x, row)", "add sub mul div maximum minimum max min atan2 fmod remainder logaddexp"),
    *_each("T.$(i, mask)", "logical_and logical_or logical_xor eq ge"),
    *_each("x.clone().$_(row)", "add sub mul div remainder copy"),
    *_each("edge_large.$", "remainder(3) remainder(-0.7) fmod(6.283) fmod(-1e6) fmod(T.inf) fmod(0.0)"),
    *_each("T.div($)", "x,row,rounding_mode='trunc' i,j,rounding_mode='trunc' i,j,rounding_mode='floor'"),
    "(-x, +x, abs(x), ~mask, ~i, 2**x, 2 ** i.abs(), j ** j, T.fmod(i, j), np.float32(2) * x, x * np.int64(3))",
    "T.logaddexp(edge, edge.flip(0)), T.logaddexp(edge, edge)",
    "T.add(x, y, alpha=2), x.sub(3, alpha=2), T.addcmul(x, y, row, value=2), x.addcdiv(y, row, value=-1)",
    "T.lerp(x, y, 0.3), T.lerp(x, y, 0.9), T.lerp(x, y, row), x.clone().lerp_(y, 0.5)",
    "x.clamp(-0.5, 0.5), x.clamp(min=0), x.clamp(max=row), i.clamp(-2, 3), ties.clamp(min=0), edge.clamp(max=1)",
    "T.where(mask, x, row), T.where(mask, x, 0), T.where(mask, 1, 2), T.where(mask), x.where(mask, y)",
    "x.masked_fill(mask, -T.inf), i.masked_fill(mask[0], 7), x.masked_fill(mask, scalar)",
    "T.isclose(edge, edge * 1.000001), T.isclose(edge, edge, equal_nan=True), T.isclose(i, j, atol=2)",
    "T.allclose(x, x + 1e-9), T.allclose(x, y), T.equal(x, x.clone()), T.equal(x, m), T.equal(hollow, hollow)",
    # Reductions.
    *_each("x.$()", "sum mean prod max min amax amin var std norm argmax argmin"),
    *_each("x.$(1)", "sum mean prod max min amax amin var std logsumexp argmax argmin softmax log_softmax"),
    *_each("x.$(dim=-1, keepdim=True)", "sum prod max min var norm argmax argmin"),
    *_each("x.$(dim=(0, 2))", "sum mean amax amin var std norm logsumexp"),
    *_each("x.transpose(0, 1).$(dim=(-1, 1), keepdim=True)", "sum mean amax var logsumexp"),
    *_each("scalar.$(0)", "sum mean prod max argmax logsumexp"),
    *_each("hollow.$(1)", "sum mean prod any all logsumexp"),
    *_each("ties.$(1)", "max min amax argmin std prod"),
    *_each("i.$(1)", "sum prod max min argmin any all count_nonzero"),
    *_each("bytes.$(1)", "sum min argmin"),
    *_each("mask.$()", "sum any all"),
    *_each("edge.$(0)", "max min argmin"),
    *_each("x.norm($, dim=1)", "1 2 3 0.5 -1 T.inf -T.inf"),
    "ties.norm(dim=1), ties.norm(3, dim=1), ties.detach().norm(0), T.linalg.norm(m), T.linalg.vector_norm(x, 1)",
    "x.var(1, False), x.var(correction=2), x.std(unbiased=False), T.var_mean(x, 1), T.std_mean(x), x.var(False)",
    "edge_shifted.var(1), (x * 100).logsumexp(2), edge[None].logsumexp(0), mask.sum(dtype=T.float32)",
    "x.argmax(keepdim=True), mask.any((0, 2)), x.max(1).values, x.min(1).indices",
    # Matrices.
    "m @ n, x @ n, row @ n, T.mm(m, n), T.bmm(x, y.mT), T.mv(m, row), T.dot(row, other_row), T.outer(row, m[0])",
    "T.addmm(scalar, m, n, beta=2, alpha=3), T.baddbmm(square, x, y.mT), T.dot(j[0], j[1]), square.trace()",
    *_each("T.cdist(x, m, $)", "2 1 3 T.inf"),
    "T.cdist(m, m)",
    *_each("x.tril($), x.triu($), m.diag($), row.diag($), x.diagonal($, 2, 0)", "0 1 -2 7"),
    "mask.tril(), i.triu(1), x.clone().tril_()",
    "T.einsum('ij,jk->ik', m, n), T.einsum('ij,jk', [m, n]), T.einsum('bij,bkj->bik', x, y)",
    "T.einsum('ii', square), T.einsum('ii->i', square), T.einsum('i,j->ji', row, m[0]), T.einsum('abc->ca', x)",
    "T.einsum('...j,jk->...k', x, n), T.einsum('...i,...i', x, m), T.einsum('a...->...', x), T.einsum('bA', m)",
    "T.einsum('ab, bc, da -> cd', m, n, square), T.einsum('ij,ij->i', m[:, :1], m), T.einsum('bij,ij', i, j)",
    "T.einsum('i,i,i->', row, other_row, row), T.einsum(',i', scalar, row), T.einsum('iji->j', x[:, :, :3])",
    # Shapes.
    "x.view(-1, 5), x.reshape((5, 12)), x.flatten(1), x.unflatten(1, (2, -1)), x.view_as(y.mT), m.T, m.t(), x.mT",
    "x[:, :1, None].squeeze(), x[:1].squeeze((0, 1)), x.unsqueeze(-1), row.expand(2, -1), row.expand_as(x)",
    "x.permute(2, 0, 1), x.movedim(0, -1), x.movedim((0, 1), (2, 0)), x.narrow(2, -3, 2), x.select(1, -1)",
    "x.split(2, 2), x.split([1, 0, 3], 1), x.chunk(3, 1), x.unbind(1), hollow.chunk(2, 1), hollow.split(2, 1)",
    *_each("x.unfold($)", "2,3,1 2,2,2 1,2,3 0,3,1 2,3,2"),
    "x.repeat(2, 1, 3), row.repeat(2, 2), m.tile(2), x.repeat_interleave(2, 1), m.repeat_interleave(3)",
    "m.repeat_interleave(rows.abs(), 0), x.flip(0, 2), x.roll(2), x.roll((1, -1), (0, 2))",
    "T.cat([x, y], 1), T.cat([T.tensor([]), m]), T.stack([x, y], -1), T.hstack([m, square]), T.vstack([m, row])",
    "T.meshgrid(row, m[:, 0], indexing='ij'), T.meshgrid(row, m[:, 0], indexing='xy'), T.broadcast_tensors(x, row)",
    "x.gather(2, order), x.index_select(1, rows.abs()), x.scatter(2, order[..., :2], y.detach()), x.scatter(2, order, y), x.scatter(2, order[:1], 3)",
    "m.index_copy(0, rows[:2], n.T[:2]), m.index_fill(1, rows, 2.0), x.masked_select(mask[0]), mask.nonzero()",
    # Creation and conversion.
    "T.zeros(2, 3), T.ones((2,), dtype=T.int32), T.full((2,), 3), T.full([], True), T.zeros(size=(0, 2))",
    "T.zeros_like(i), T.ones_like(x), T.full_like(i, 2.0), x.new_zeros(2), i.new_ones(1, 2), x.new_tensor([1, 2])",
    "T.arange(5), T.arange(2, 11, 3), T.arange(5, 0, -2), T.arange(0, 1, 0.1), T.arange(3.0), T.arange(0)",
    "T.arange(2**30, 2**30 + 3), T.linspace(-1, 3, 9), T.linspace(2, 3, 1), T.eye(3), T.eye(2, 4, dtype=T.bool)",
    "T.tensor(1), T.tensor([1.5, 2]), T.tensor([[True]]), T.tensor([3], dtype=T.half), T.tensor([i[0, 0, 0], 2])",
    "T.Tensor([1, 2]), T.LongTensor([1, 2]), T.FloatTensor(2, 3).shape, T.as_tensor(np.arange(3, dtype=np.int8))",
    "x.long(), x.int(), x.bool(), i.float(), x.detach().half(), mask.to(x), i.type(T.int8), x.detach().view(T.int32)",
    "x.size(), x.size(-1), x.shape[1:].numel(), len(x), x.mT.stride(), T.numel(x), scalar.item(), j.tolist()",
    "float(scalar), int(j[0, 0]), f'{scalar:.2f}', [0, 1, 2][rows[0]], 2 in rows, list(row), x.element_size()",
    *_each(
        "[getattr(T.finfo(T.$), name) for name in ('eps', 'max', 'min', 'tiny', 'bits')]",
        "float half bfloat16",
    ),
]

# Each is read, and then assigned a number and a tensor.
INDICES = [
    "1", "-1, 2", "0, 1, 2", ":", "()", "1:", "..., 1:4:2", ":, 5:2", "-9:99", "None", "..., None", "1, None, ..., 0",
    "np.int64(1), ...", "[2, 0]", "[]", ":, [[0, 1], [3, -2]]", "rows[:2]", "..., rows[:3]", "rows[0]",
    "rows[:2], rows[1:3]", "rows[:2], :, rows[1:3]", ":, [0, 1], [4, 2]", "[[0], [2]], :, rows[:3]", "1, :, [0, 2]",
    "[0, 1], None, [1, 2]", "np.array([1, 0]), 1:3", "mask", "mask[:, :, 0]", ":, mask[0]", "..., mask[0, 0]",
    "[True, False, True]", "mask[:, :, 0], 1", "mask[0, 0, :3], ..., [0]", "x > 9", "True", "False", "1:, range(2)",
]  # fmt: skip

PRINTED = [
    "T.tensor([1.5, -2.25, 0])",
    "T.tensor([[1.0, 20], [3, -4]])",
    "T.tensor([1e-6, 1.0])",
    "T.tensor([float('nan'), 1.5, float('inf')])",
    "T.tensor(3.0, requires_grad=True)",
    "T.tensor([True, False])",
    "T.tensor([[1, -20]], dtype=T.int32)",
    "T.zeros(2, 0)",
    "T.zeros(2, 2, 2)",
    "T.arange(50)",
    "T.arange(2000) / 1000 + 1",
    "T.arange(30) / 8",
    "T.arange(4000).view(40, 100)",
]
