"""Writes GGUF files with a known model's shapes and weight formats, and random weights.

Speed depends only on shapes and formats, so these stand in where the real files cannot be had.

    synthetic.py llama-8b-q4_k_m out.gguf
"""

import argparse
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Format(NamedTuple):
    id: int
    block_size: int
    block_bytes: int
    scale_offset: int = 0
    # The f16 fields from scale_offset on. They make random quants into weights of about 0.02.
    scales: tuple[float, ...] = ()


F32 = Format(0, 1, 4)
Q4_0 = Format(2, 32, 18, 0, (4e-3,))
Q8_0 = Format(8, 32, 34, 0, (2.7e-4,))
Q4_K = Format(12, 256, 144, 0, (8e-5, 6e-4))
Q6_K = Format(14, 256, 210, 208, (1.5e-5,))


class Model(NamedTuple):
    architecture: str
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_width: int
    vocabulary: int
    tied: bool
    rope_base: float
    # As llama-quantize mixes them: most matrices; V and down in half of the layers; the output.
    formats: tuple[Format, Format, Format]


MODELS = {
    "qwen3-0.6b-q8_0": Model("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, True, 1e6, (Q8_0, Q8_0, Q8_0)),
    "llama-1b-q4_k_m": Model("llama", 16, 2048, 8192, 32, 8, 64, 128256, True, 5e5, (Q4_K, Q6_K, Q6_K)),
    "llama2-7b-q4_0": Model("llama", 32, 4096, 11008, 32, 32, 128, 32000, False, 1e4, (Q4_0, Q4_0, Q6_K)),
    "llama-8b-q4_k_m": Model("llama", 32, 4096, 14336, 32, 8, 128, 128256, False, 5e5, (Q4_K, Q6_K, Q6_K)),
}
ALIGNMENT = 32


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    format: Format

    def bytes(self) -> int:
        return math.prod(self.shape) // self.format.block_size * self.format.block_bytes


def tensors(model: Model) -> Iterator[Tensor]:
    usual, finer, output = model.formats
    queries, keys = model.heads * model.head_width, model.kv_heads * model.head_width
    yield Tensor("token_embd", (model.vocabulary, model.width), output if model.tied else usual)
    yield Tensor("output_norm", (model.width,), F32)
    if not model.tied:
        yield Tensor("output", (model.vocabulary, model.width), output)
    edge = model.layers // 8
    for layer in range(model.layers):
        inner = edge <= layer < model.layers * 7 // 8
        varied = usual if inner and (layer - edge) % 3 != 2 else finer
        norms = {"attn_norm": model.width, "ffn_norm": model.width}
        if model.architecture == "qwen3":
            norms |= {"attn_q_norm": model.head_width, "attn_k_norm": model.head_width}
        for name, width in norms.items():
            yield Tensor(f"blk.{layer}.{name}", (width,), F32)
        yield Tensor(f"blk.{layer}.attn_q", (queries, model.width), usual)
        yield Tensor(f"blk.{layer}.attn_k", (keys, model.width), usual)
        yield Tensor(f"blk.{layer}.attn_v", (keys, model.width), varied)
        yield Tensor(f"blk.{layer}.attn_output", (model.width, queries), usual)
        yield Tensor(f"blk.{layer}.ffn_gate", (model.mlp_width, model.width), usual)
        yield Tensor(f"blk.{layer}.ffn_up", (model.mlp_width, model.width), usual)
        yield Tensor(f"blk.{layer}.ffn_down", (model.width, model.mlp_width), varied)


def random_data(tensor: Tensor, random: np.random.Generator) -> memoryview:
    if tensor.format is F32:
        return random.uniform(0.5, 1.5, tensor.shape).astype("<f4").data
    words = random.integers(0, 2**64, tensor.bytes() // 8, np.uint64)
    blocks = words.view("<f2").reshape(-1, tensor.format.block_bytes // 2)
    # Scales of either sign keep the weights centred.
    signs = random.integers(0, 2, (len(blocks), 1), np.int8) * 2 - 1
    first = tensor.format.scale_offset // 2
    blocks[:, first : first + len(tensor.format.scales)] = signs * np.array(tensor.format.scales, "<f2")
    return words.data


Value = str | int | float | list[str] | list[int]
TYPE_IDS = {int: 4, float: 6, str: 8, list: 9}
INT32 = 5


def encode(value: Value) -> bytes:
    if isinstance(value, list):
        item_type = TYPE_IDS[str] if isinstance(value[0], str) else INT32
        return struct.pack("<IQ", item_type, len(value)) + b"".join(encode(item) for item in value)
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    return struct.pack("<I" if isinstance(value, int) else "<f", value)


def metadata(model: Model) -> dict[str, Value]:
    sizes: dict[str, Value] = {
        "block_count": model.layers,
        "context_length": 32768,
        "embedding_length": model.width,
        "feed_forward_length": model.mlp_width,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.key_length": model.head_width,
        "attention.value_length": model.head_width,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": model.head_width,
        "rope.freq_base": model.rope_base,
    }
    # Byte-level BPE spells unprintable bytes as the 68 characters from U+0100. The last token ends a text.
    printable = [chr(code) for code in range(33, 256) if code < 127 or (code > 160 and code != 173)]
    tokens = [*printable, *(chr(256 + i) for i in range(68)), "ab"]
    tokens += [f"word{i}" for i in range(len(tokens), model.vocabulary - 1)] + ["<|endoftext|>"]
    return {
        "general.architecture": model.architecture,
        **{f"{model.architecture}.{key}": value for key, value in sizes.items()},
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [1] * (len(tokens) - 1) + [3],
        "tokenizer.ggml.merges": ["a b"],
        "tokenizer.ggml.bos_token_id": len(tokens) - 1,
        "tokenizer.ggml.eos_token_id": len(tokens) - 1,
    }


def write(model: Model, path: Path) -> None:
    table, fields = list(tensors(model)), metadata(model)
    random = np.random.default_rng(0)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.write(struct.pack("<4sIQQ", b"GGUF", 3, len(table), len(fields)))
        for key, value in fields.items():
            file.write(encode(key) + encode(TYPE_IDS[type(value)]) + encode(value))
        offset = 0
        for tensor in table:
            rank = len(tensor.shape)
            file.write(encode(f"{tensor.name}.weight"))
            file.write(struct.pack(f"<I{rank}QIQ", rank, *reversed(tensor.shape), tensor.format.id, offset))
            offset += math.ceil(tensor.bytes() / ALIGNMENT) * ALIGNMENT
        for tensor in table:
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(random_data(tensor, random))
    partial.rename(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    write(MODELS[arguments.model], arguments.path)
