"""Bad arguments raise at the call, naming the operation and what it was given."""

import inspect
import re

import pytest
import rondo
import rondo.nn.functional as F
import torch
from rondo import memory, online, vsa

pytestmark = pytest.mark.usefixtures("one_device")


def x(*shape):
    return rondo.empty(shape)


def ids(*shape):
    return rondo.empty(shape, dtype=rondo.int64)


def codes(*shape):
    return rondo.zeros(shape, dtype=rondo.int8)


def hv(model, dimensions, **options):
    return vsa.random(2, dimensions, model, **options)


def self_attention(query, heads=2, **options):
    return F.multi_head_attention_forward(
        query, query, query, 4, heads, x(12, 4), None, None, None, False, 0.0, x(4, 4), None, **options
    )


# A call, and the words that its message must have, in their order.
ERRORS = [
    (lambda: F.elu(ids(2)), "elu i64 [2]"),
    (lambda: F.grid_sample(x(1, 1, 2, 2), x(1, 2, 2, 3)), "grid_sample [1,1,2,2] [1,2,2,3]"),
    (lambda: F.affine_grid(x(1, 3, 3), (1, 1, 2, 2)), "affine_grid [1,3,3] [1,1,2,2]"),
    (lambda: rondo.scatter_reduce(x(2), 0, ids(3), x(2), "amax"), "scatter_reduce [3] [2] [2]"),
    (lambda: F.prelu(x(2, 3), x(2)), "prelu [2,3] [2]"),
    (lambda: F.glu(x(2, 3)), "glu [2,3] even"),
    (lambda: F.swiglu(x(2), x(3)), "swiglu [2] [3]"),
    (lambda: F.softmin(x(2), 1), "softmin 1 [2]"),
    (lambda: F.softplus(x(2), beta=0), "softplus beta"),
    (lambda: F.linear(x(2, 3), x(4, 5)), "linear [2,3] [4,5]"),
    (lambda: F.addition_linear(x(2, 3), x(4, 5)), "addition_linear [2,3] [4,5]"),
    (lambda: F.lora_linear(x(3), x(4, 3), x(2, 3), x(4, 1), 1), "lora_linear [4,3] [2,3] [4,1]"),
    (lambda: F.QuantizedMatrix(x(2, 4), x(2, 1)), "QuantizedMatrix f32 [2,4]"),
    (lambda: F.QuantizedMatrix(codes(2, 4), x(2, 3)), "QuantizedMatrix [2,4] [2,3]"),
    (lambda: F.quantized_linear(x(3), F.QuantizedMatrix(codes(2, 4), x(2, 1))), "quantized_linear [3] [2,4]"),
    (lambda: F.quantize_int8(x(4), 0), "quantize_int8 group 0"),
    (lambda: F.conv2d(x(1, 3, 4, 4), x(2, 2, 3, 3)), "conv2d [2,2,3,3] [1,3,4,4]"),
    (lambda: F.max_pool2d(x(4, 4), 2), "max_pool2d [4,4]"),
    (lambda: F.max_pool2d(x(1, 2, 2), 3), "max_pool2d [3,3] [1,2,2]"),
    (lambda: F.max_pool1d(x(1, 8), 2, padding=2), "max_pool1d padding [2]"),
    (lambda: F.avg_pool2d(x(1, 4, 4), (1, 2, 3)), "avg_pool2d kernel_size [1,2,3]"),
    (lambda: F.avg_pool1d(x(1, 4), 2, 0), "avg_pool1d stride [0]"),
    (lambda: F.adaptive_avg_pool2d(x(1, 0, 4), 2), "adaptive_avg_pool2d [1,0,4]"),
    (lambda: F.unfold(x(1, 1, 2, 2), 3), "unfold [3,3] [1,1,2,2]"),
    (lambda: F.fold(x(1, 4, 5), 3, 2), "fold [3,3] [1,4,5]"),
    (lambda: F.pad(x(3), (1, 1, 1, 1)), "pad [1,1,1,1] [3]"),
    (lambda: F.pad(x(1, 3), (3, 0), "reflect"), "pad 3 [1,3] reflection"),
    (lambda: F.pad(x(3), (-2, -2)), "pad [3] crops"),
    (lambda: F.layer_norm(x(2, 3), (2,)), "layer_norm [2,3] [2]"),
    (lambda: F.rms_norm(x(2, 3), (3,), x(1)), "rms_norm [3] weight [1]"),
    (lambda: F.batch_norm(x(2, 3), x(2), x(3)), "batch_norm [2,3] running_mean [2]"),
    (lambda: F.batch_norm(x(2, 3), None, None), "batch_norm running_mean"),
    (lambda: F.batch_norm(x(1, 3), None, None, training=True), "batch_norm [1,3]"),
    (lambda: F.group_norm(x(2, 5), 2), "group_norm [2,5] 2"),
    (lambda: F.whiten(x(4, 2, 3), x(2), x(2)), "whiten [4,2,3] [2]"),
    (lambda: F.embedding(x(2), x(3, 4)), "embedding integers f32 [2]"),
    (lambda: F.embedding(ids(2), x(3, 4), 3), "embedding 3 [3,4]"),
    (lambda: F.masked_pool(x(2, 3, 4), ids(2, 4)), "masked_pool [2,4] [2,3]"),
    (lambda: F.dropout(x(2), 1.5), "dropout 1.5"),
    (lambda: F.cross_entropy(x(2, 3), ids(3)), "cross_entropy [2,3] [3]"),
    (lambda: F.cross_entropy(x(2, 3), x(2)), "cross_entropy f32 [2] [2,3]"),
    (lambda: F.cross_entropy(x(2, 3), ids(2), x(2)), "cross_entropy [3] weight [2]"),
    (lambda: F.cross_entropy(x(2, 3), ids(2), label_smoothing=2), "cross_entropy label_smoothing 2"),
    (lambda: F.cross_entropy(x(2, 3), ids(2), reduction="batchmean"), "cross_entropy batchmean"),
    (lambda: F.nll_loss(x(2, 3), x(2)), "nll_loss integers f32 [2]"),
    (lambda: F.mse_loss(x(2), x(3)), "mse_loss [2] [3]"),
    (lambda: F.binary_cross_entropy_with_logits(x(2, 1), x(2)), "binary_cross_entropy_with_logits [2,1] [2]"),
    (lambda: F.contrastive_loss(x(2, 3), x(2, 3), x(2, 4, 5)), "contrastive_loss [2,3] [2,4,5]"),
    (lambda: F.distillation_loss(x(2, 3), x(2, 4), ids(2)), "distillation_loss [2,3] [2,4]"),
    (lambda: F.nce_loss(x(2, 3), x(5, 3), None, ids(2), ids(3, 4), x(5)), "nce_loss [2,3] [3,4]"),
    (
        lambda: F.scaled_dot_product_attention(x(2, 3), x(2, 4), x(2, 4)),
        "scaled_dot_product_attention [2,3] [2,4]",
    ),
    (lambda: F.attention_with_weights(x(2, 3), x(4, 3), x(5, 3)), "attention_with_weights [2,3] [4,3] [5,3]"),
    (
        lambda: F.attention_with_weights(x(2, 3), x(4, 3), x(4, 3), x(4, 2)),
        "attention_with_weights [4,2] [2,4]",
    ),
    (lambda: F.linear_attention(x(2, 3), x(4, 3), x(4, 3), True), "linear_attention [2,3] [4,3]"),
    (lambda: self_attention(x(5, 2, 4), heads=3), "multi_head_attention 3 [5,2,4]"),
    (lambda: self_attention(x(5, 2, 4), key_padding_mask=x(5, 2)), "multi_head_attention [2,5] [5,2]"),
    (lambda: F.rotary_embedding(x(2, 3)), "rotary_embedding [2,3]"),
    (lambda: F.rotary_embedding(x(2, 4), 0.5), "rotary_embedding offset 0.5"),
    (lambda: F.query_similarity(x(2, 1, 4)), "query_similarity [2,1,4]"),
    (lambda: F.prosody_modulation(x(2, 3, 4), x(4, 5), x(3, 5)), "prosody_modulation [2,3,4] [4,5] [3,5]"),
    (lambda: F.AttentionCache(1, 1, 2, 4).append(x(1, 1, 3, 4), x(1, 1, 3, 4)), "append [1,1,3,4] [1,1,2,4]"),
    (lambda: F.AttentionCache(1, 1, 2, 4).evict(1, 2), "evict 1 2"),
    (lambda: F.decode_sample(x(2, 0)), "decode_sample [2,0]"),
    (lambda: F.lstm_cell(x(2, 3), None, x(8, 4), x(8, 2)), "lstm 3 [8,4]"),
    (lambda: F.gru(x(4, 2, 3), x(1, 3, 2), [x(6, 3), x(6, 2)], False), "gru [1,2,2] [1,3,2]"),
    (lambda: F.gru(x(0, 2, 3), None, [x(6, 3), x(6, 2)], False), "gru [0,2,3]"),
    (lambda: F.min_gru(x(4, 3), x(4, 3), x(2)), "min_gru [2] [4,3]"),
    (lambda: F.AttentionCache(1, 2, 3, 4, down=x(3, 8)), "AttentionCache down up [3,8] nothing"),
    (lambda: F.AttentionCache(1, 2, 3, 4, down=x(3, 8), up=x(8, 2)), "AttentionCache rank [3,8] [8,2]"),
    (lambda: F.momentum_residual(x(2, 3), x(3), x(2, 3)), "momentum_residual [2,3] momentum [3]"),
    (lambda: F.route(x(2, 3), top_k=4), "route 4 [2,3]"),
    (lambda: F.mixture_of_experts(x(2, 3), x(2, 4), x(5, 3, 3)), "mixture_of_experts [2,3] [2,4] [5,3,3]"),
    (lambda: F.hmm_forward(x(3), x(3, 2), x(5, 3)), "hmm_forward [3,3] [3,2]"),
    (lambda: vsa.bind(hv("MAP", 8), hv("HRR", 8)), "bind kinds MAP HRR"),
    (lambda: vsa.bundle(hv("HRR", 8), x(8)), "bundle kinds HRR MAP"),
    (lambda: vsa.bind(hv("MAP", 8), hv("MAP", 1)), "bind dimensions 8 1"),
    (lambda: vsa.cosine_similarity(hv("BSC", 33), hv("BSC", 34)), "cosine_similarity dimensions 33 34"),
    (
        lambda: vsa.unbind(hv("BSBC", 4, block_size=8), hv("BSBC", 4, block_size=9)),
        "unbind blocks 8 blocks 9",
    ),
    (lambda: vsa.bind(x(2, 8), x(3, 8)), "bind [2] [3]"),
    (lambda: vsa.dot_similarity(x(2, 1, 8), x(3, 1, 8)), "dot_similarity [2] [3]"),
    (lambda: vsa.stack([hv("MAP", 8), hv("BSC", 8)]), "stack kinds"),
    (lambda: vsa.stack([x(8)], -1), "stack axis -1"),
    (lambda: hv("FHRR", 8), "Hypervectors FHRR MAP HRR"),
    (lambda: hv("MAP", 0), "random dimensions 0"),
    (lambda: hv("BSBC", 8), "random block_size 0"),
    (lambda: hv("BSC", 8, block_size=4), "random BSC block_size 4"),
    (lambda: vsa.level(-1, 8), "level count -1"),
    (lambda: vsa.from_dense(x(8), "BSC"), "from_dense bool f32"),
    (lambda: vsa.from_dense(x(8), "BSBC", block_size=2), "from_dense integers f32"),
    (lambda: vsa.from_dense(x(8), "SoftBSBC"), "from_dense block_size [8]"),
    (lambda: vsa.from_words(ids(2).int(), 65), "Hypervectors BSC 65 3 [2]"),
    (lambda: vsa.VSATensor(x(7), "HRR", 8).inverse(), "Hypervectors HRR 8 [7]"),
    (lambda: vsa.VSATensor(x(8), "HRR", "8").inverse(), "VSATensor dimensions integers"),
    (lambda: vsa.convert(hv("HRR", 8), "BSC"), "convert HRR BSC"),
    (lambda: vsa.multibundle(x(8)), "multibundle set"),
    (lambda: vsa.multibind(x(0, 8)), "multibind set [0]"),
    (lambda: vsa.negative(hv("BSBC", 4, block_size=8)), "negative block"),
    (lambda: vsa.overlap(x(8), x(8)), "overlap BSC MAP"),
    (lambda: vsa.ngrams(x(2, 8), 3), "ngrams 3 2"),
    (lambda: vsa.nearest(x(8), x(5, 8), 6), "nearest 6 5"),
    (lambda: vsa.cleanup(x(8), x(0, 8)), "cleanup memory [0]"),
    (lambda: vsa.resonator(x(8), x(2, 8), x(3, 5, 8)), "resonator 3 [2]"),
    (lambda: vsa.factorize(x(8), x(5, 8)), "factorize factors [5]"),
    (lambda: vsa.factorize(x(8), x(2, 5, 8), 10**9), "factorize 5000 iterations"),
    (lambda: vsa.binary_linear(hv("BSC", 8), hv("BSC", 8), x(3)), "binary_linear [3] threshold"),
    (lambda: vsa.unpack_linear(hv("BSC", 8), x(3, 9)), "unpack_linear [3,9] 8"),
    (lambda: memory.read(x(3), x(5, 4), x(5, 2)), "read keys [3] [5,4]"),
    (lambda: memory.read(x(4), x(5, 4), x(6, 2)), "read [5,4] [6,2]"),
    (lambda: memory.read(x(4), x(5, 4), x(5, 2), 0), "read temperature 0"),
    (lambda: memory.read(x(4), x(5, 4), x(5, 2), used=x(5)), "read bool [5] f32"),
    (lambda: memory.write(x(5, 4), x(5, 2), 5, x(4), x(2)), "write slot 5 5"),
    (lambda: memory.write(x(5, 4), x(5, 2), ids(3), x(4), x(2)), "write [3,4] key [4]"),
    (lambda: memory.write(x(5, 4), x(5, 2), 0, x(4), x(2), 1.5), "write blend 1.5"),
    (lambda: memory.inject_gate(x(3, 4), x(2), x(4, 2), x(4, 4)), "inject_gate [4,6] gate [4,4]"),
    (lambda: memory.inject_residual(x(2, 3, 4), x(2, 1)), "inject_residual width [2,1] [2,4]"),
    (lambda: memory.inject_residual(x(3, 4), x(4), tokens="middle"), "inject_residual middle all"),
    (lambda: memory.sparse_expand(x(4), x(9, 4), 10), "sparse_expand 10 9"),
    (lambda: memory.place_cell(x(2), x(9, 2), width=0), "place_cell width 0"),
    (lambda: memory.grid_cell(x(3), x(9), x(9), x(9, 2)), "grid_cell [3] [9,2]"),
    (lambda: online.ewc_penalty([x(2)], [], [x(2)]), "ewc_penalty 1 0 1"),
    (lambda: online.nlms_update(x(4), x(9, 4), x(9)), "nlms_update [9,4] [4]"),
    (lambda: online.sanger_update(x(2, 4), x(9, 5), 0.1), "sanger_update [9,5] [2,4]"),
    (lambda: online.disarm_loss(x(2, 4), x(2, 4), x(2, 4), x(4), x(4)), "disarm_loss [2,4] [4]"),
    (lambda: online.eggroll_linear(x(3, 4), x(2, 4), x(9, 2), x(9, 4), 0.1), "eggroll_linear 9 [3,4]"),
    (lambda: rondo.optim.HypergradientAdamW([x(2)], lr_min=2), "HypergradientAdamW lr_min 2 lr_max"),
    (lambda: rondo.optim.NaturalGradient([x(2)], fisher_momentum=1), "NaturalGradient fisher_momentum 1"),
]


@pytest.mark.parametrize(("call", "words"), ERRORS, ids=[words for _, words in ERRORS])
def test_the_error_names_the_operation_and_the_shapes(call, words):
    operation, *rest = (re.escape(word.replace(",", ", ")) for word in words.split())
    with pytest.raises(rondo.Error, match=".*".join([f"{operation}:", *rest])):
        call()


def test_unknown_and_unsupported_options_raise():
    with pytest.raises(ValueError, match="mse_loss: reduction is 'avg'"):
        F.mse_loss(x(2), x(2), reduction="avg")
    with pytest.raises(ValueError, match="gelu: approximate is 'fast'"):
        F.gelu(x(2), approximate="fast")
    with pytest.raises(NotImplementedError, match="cross_entropy: size_average"):
        F.cross_entropy(x(2, 3), ids(2), size_average=False)
    for option in {"max_norm": 1.0}, {"sparse": True}, {"scale_grad_by_freq": True}:
        with pytest.raises(NotImplementedError, match=f"embedding: {next(iter(option))}"):
            F.embedding(ids(2), x(3, 4), **option)


def test_a_loss_warns_when_it_broadcasts():
    with pytest.warns(UserWarning, match=r"mse_loss: the input \[3, 1\] and the target \[3\]"):
        assert F.mse_loss(rondo.ones(3, 1), rondo.zeros(3)).item() == 1


def test_signatures_and_defaults_are_pytorchs():
    def parameters(function):
        return [
            (p.name, p.default) for p in inspect.signature(function).parameters.values() if p.name[0] != "_"
        ]

    compared = 0
    for name, ours in vars(F).items():
        theirs = getattr(torch.nn.functional, name, None)
        # Those written in C++, and those that dispatch on return_indices, show no signature.
        if inspect.isfunction(theirs) and inspect.isfunction(ours) and parameters(theirs)[0][0] != "args":
            assert parameters(ours)[: len(parameters(theirs))] == parameters(theirs), name
            compared += 1
    assert compared > 40
