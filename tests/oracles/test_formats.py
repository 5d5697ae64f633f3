"""Weight formats against the `gguf` package, bit for bit."""

import gguf
import numpy as np
import pytest

BLOCKS = 2000

# Where each format keeps its f16 scales. The oracle cannot make K blocks, so all blocks are random bytes.
SCALE_OFFSETS = {
    "F32": [], "F16": [], "BF16": [],
    "Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0],
    "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208],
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
    np.testing.assert_array_equal(
        decode(name, blocks.tobytes()), gguf.quants.dequantize(blocks, kind).ravel()
    )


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
