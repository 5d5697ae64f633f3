"""Weight formats against the `gguf` package and transformers, bit for bit."""

import json
import struct

import gguf
import numpy as np
import pytest
import safetensors.numpy

BLOCKS = 2000

# Where each format keeps its f16 scales. The oracle cannot make K blocks, so all blocks are random bytes.
SCALE_OFFSETS = {
    "F32": [], "F16": [], "BF16": [],
    "Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0],
    "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208], "Q2_K": [80, 82], "Q3_K": [108],
    "IQ4_NL": [0], "IQ4_XS": [0], "MXFP4": [], "TQ1_0": [52], "TQ2_0": [64],
}  # fmt: skip


@pytest.fixture
def decode(run_program):
    return lambda name, data: np.frombuffer(
        run_program("io_probe", "dequantize", name, stdin=data).stdout, np.float32
    )


@pytest.fixture
def encode(run_program):
    return lambda name, values: run_program("io_probe", "quantize", name, stdin=values.tobytes()).stdout


@pytest.mark.parametrize("name", SCALE_OFFSETS)
def test_random_blocks_decode_as_in_gguf(decode, name):
    kind = gguf.GGMLQuantizationType[name]
    random = np.random.default_rng(1)
    blocks = random.integers(0, 256, (BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    for offset in SCALE_OFFSETS[name]:
        blocks[:, offset + 1] &= 0xFB  # Finite: clears a bit of the exponent.
    with np.errstate(over="ignore"):  # MXFP4's largest scales.
        expected = gguf.quants.dequantize(blocks, kind).ravel()
    np.testing.assert_array_equal(decode(name, blocks.tobytes()), expected)


@pytest.mark.parametrize("name", ["F16", "BF16"])
def test_every_16_bit_value_decodes_as_in_gguf(decode, name):
    bits = np.arange(65536, dtype=np.uint16).view(np.uint8)
    expected = gguf.quants.dequantize(bits, gguf.GGMLQuantizationType[name])
    np.testing.assert_array_equal(decode(name, bits.tobytes()), expected)


@pytest.mark.parametrize("name", ["F32", "F16", "BF16", "Q8_0", "Q4_0"])
def test_values_encode_as_in_gguf(encode, name):
    random = np.random.default_rng(2)
    normal = random.normal(size=(BLOCKS, 32)) * 10.0 ** random.uniform(-9, 4, (BLOCKS, 1))
    equal_magnitudes = random.integers(-8, 9, (BLOCKS, 32))
    halves = random.integers(-254, 255, (BLOCKS, 32)) / 2
    halves[:, 0] = 127
    nearly_halves = np.nextafter(halves.astype(np.float32), np.float32(0))
    nearly_halves[:, 0] = 127
    values = np.concatenate([normal, equal_magnitudes, halves, nearly_halves, np.zeros((1, 32))]).astype(
        np.float32
    )
    expected = gguf.quants.quantize(values, gguf.GGMLQuantizationType[name])
    np.testing.assert_array_equal(
        np.frombuffer(encode(name, values), np.uint8), expected.view(np.uint8).ravel()
    )


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_spoils_its_block_visibly(encode, decode, name, value):
    values = np.zeros(64, np.float32)
    values[5] = value
    np.testing.assert_array_equal(decode(name, encode(name, values)), [np.nan] * 32 + [0] * 32)


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0"])
def test_subnormal_values_become_zero(encode, decode, name):
    np.testing.assert_array_equal(decode(name, encode(name, np.full(32, 1e-42, np.float32))), np.zeros(32))


def test_a_format_that_cannot_be_made_is_named(run_program):
    assert "cannot encode q4_k" in run_program("io_probe", "quantize", "q4_k", status=1).stderr


@pytest.fixture
def unpack(run_program):
    def run(layout, path):
        head, data = run_program("io_probe", "unpack", layout, path, stdin=b"").stdout.split(b"\n", 1)
        kind, shape = head.decode().split("\t")
        return kind, np.frombuffer(data, np.float32).reshape(json.loads(shape))

    return run


TERNARY_SHAPES = [((2052, 768), "tq2_0"), ((8, 96), "q4_0")]


@pytest.mark.parametrize(("shape", "kind"), TERNARY_SHAPES)
def test_i2_s_unpacks(unpack, tmp_path, shape, kind):
    """No package writes it: 128 weights take 32 bytes, highest bits first, and the scale follows them all."""
    weights = np.random.default_rng(4).integers(-1, 2, shape)
    packed = ((weights + 1).reshape(-1, 4, 32) << np.array([[6], [4], [2], [0]])).sum(1).astype(np.uint8)
    header = struct.pack("<4sIQQQcIQQIQ", b"GGUF", 3, 1, 0, 1, b"w", 2, *reversed(shape), 36, 0)
    (tmp_path / "m.gguf").write_bytes(header.ljust(96, b"\0") + packed.tobytes() + struct.pack("<f28x", 1.3))
    found, values = unpack("gguf", tmp_path / "m.gguf")
    assert found == kind
    np.testing.assert_array_equal(values, weights * np.float32(np.float16(1.3)))


@pytest.mark.parametrize(("shape", "kind"), TERNARY_SHAPES)
def test_bitnet_unpacks_what_transformers_packs(unpack, tmp_path, shape, kind):
    import torch
    from transformers.integrations.bitnet import pack_weights

    weights = np.random.default_rng(5).integers(-1, 2, shape)
    safetensors.numpy.save_file(
        {"w": pack_weights(torch.tensor(weights)).numpy()}, tmp_path / "m.safetensors"
    )
    found, values = unpack("bitnet", tmp_path / "m.safetensors")
    assert found == kind
    np.testing.assert_array_equal(values, weights * 0.25)


def test_mxfp4_unpacks_as_in_transformers(unpack, tmp_path):
    import torch
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    random = np.random.default_rng(6)
    blocks = random.integers(0, 256, (2, 5, 3, 16), dtype=np.uint8)
    scales = random.integers(100, 140, (2, 5, 3), dtype=np.uint8)
    safetensors.numpy.save_file({"w_blocks": blocks, "w_scales": scales}, tmp_path / "m.safetensors")
    expected = convert_moe_packed_tensors(torch.tensor(blocks), torch.tensor(scales), dtype=torch.float32)
    found, values = unpack("mxfp4", tmp_path / "m.safetensors")
    assert found == "mxfp4"
    np.testing.assert_array_equal(values, expected.transpose(1, 2).numpy())
