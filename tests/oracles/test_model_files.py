"""The readers, on files that `gguf`, `safetensors` and llama.cpp write."""

import io
import json

import gguf
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from llama_cpp_tools import run_llama_cpp
from model_gguf import finish_file


@pytest.fixture
def read_tensors(run_program):
    def read(path):
        stream = io.BytesIO(run_program("io_probe", "tensors", path, stdin=b"").stdout)
        tensors = {}
        while line := stream.readline():
            name, kind, shape, size = line.decode().split("\t")
            tensors[name] = (kind, json.loads(shape), stream.read(int(size)))
        return tensors

    return read


def write_gguf(path, alignment=None, **split):
    """Writes a tensor of each supported type, and returns them as read_tensors should."""
    writer = gguf.GGUFWriter(path, "llama", **split)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_uint64("count", 2**40)
    writer.add_int8("negative", -3)
    writer.add_float32("epsilon", 1e-5)
    writer.add_bool("flag", True)
    writer.add_string("text", "größe")
    writer.add_array("words", ["a", "", "bc"])
    random = np.random.default_rng(3)
    tensors = {}
    for name in ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "I32"]:
        kind = gguf.GGMLQuantizationType[name]
        values, size = gguf.GGML_QUANT_SIZES[kind]
        data = random.integers(0, 256, (3, 5, 7 * size), dtype=np.uint8)
        writer.add_tensor(f"blk.{name}", data, raw_dtype=kind)
        tensors[f"blk.{name}"] = (name.lower(), [3, 5, 7 * values], data.tobytes())
    finish_file(writer)
    return tensors


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_gguf_tensors(read_tensors, tmp_path, alignment):
    expected = write_gguf(tmp_path / "m.gguf", alignment)
    assert read_tensors(tmp_path / "m.gguf") == expected


def test_gguf_metadata(run_program, tmp_path):
    write_gguf(tmp_path / "m.gguf")
    assert run_program("io_probe", "metadata", tmp_path / "m.gguf").stdout.splitlines() == [
        f"count={2**40}",
        "epsilon=1e-05",
        "flag=true",
        "general.architecture=llama",
        "negative=-3",
        "text=größe",
        "words=array of 3 string",
    ]


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_of_a_split_gguf_gives_the_whole(read_tensors, run_program, tmp_path, small_first_shard):
    expected = write_gguf(tmp_path / "m.gguf", split_max_tensors=5, small_first_shard=small_first_shard)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) == 3 + small_first_shard
    for part in parts:
        assert read_tensors(part) == expected
        assert "text=größe" in run_program("io_probe", "metadata", part).stdout

    parts[1].unlink()
    error = run_program("io_probe", "tensors", parts[0], status=1).stderr
    assert error == f"error: part 2 of {len(parts)} is missing: {parts[1]}\n"


def test_parts_made_by_llama_cpp(read_tensors, llama_cpp, tmp_path):
    expected = write_gguf(tmp_path / "m.gguf")
    run_llama_cpp(
        llama_cpp, "llama-gguf-split", "--split-max-tensors", 5, tmp_path / "m.gguf", tmp_path / "part"
    )
    assert read_tensors(tmp_path / "part-00001-of-00003.gguf") == expected

    merged = tmp_path / "merged.gguf"
    run_llama_cpp(llama_cpp, "llama-gguf-split", "--merge", tmp_path / "part-00001-of-00003.gguf", merged)
    assert read_tensors(merged) == expected


def test_every_type_of_gguf_is_read_or_named(run_program, tmp_path):
    for kind, (_, size) in gguf.GGML_QUANT_SIZES.items():
        writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
        writer.add_tensor("w", np.zeros((1, size), np.uint8), raw_dtype=kind)
        finish_file(writer)
        result = run_program("io_probe", "tensors", tmp_path / "m.gguf", status=None)
        assert (
            f"w\t{kind.name.lower()}\t" in result.stdout or f"unsupported type {kind.name};" in result.stderr
        )


def test_safetensors_whole_and_sharded(read_tensors, tmp_path):
    random = np.random.default_rng(4)
    kinds = {
        "f32": "f4",
        "f16": "f2",
        "i32": "i4",
        "u32": "u4",
        "i8": "i1",
        "u8": "u1",
        "bool": "?",
        "i64": "i8",
    }
    arrays = {
        f"größe.{kind}.{len(shape)}": (kind, np.asarray(random.integers(0, 99, shape), dtype))
        for kind, dtype in kinds.items()
        for shape in [(), (0,), (3, 5)]
    }
    expected = {name: (kind, list(array.shape), array.tobytes()) for name, (kind, array) in arrays.items()}

    weight_map = {name: f"model-{i % 3 + 1:05}-of-00003.safetensors" for i, name in enumerate(arrays)}
    for shard in set(weight_map.values()):
        safetensors.numpy.save_file(
            {n: arrays[n][1] for n in arrays if weight_map[n] == shard}, tmp_path / shard
        )
    (tmp_path / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": weight_map}), "utf-8-sig"
    )
    assert read_tensors(tmp_path) == expected

    whole = tmp_path / "whole.safetensors"
    safetensors.numpy.save_file({name: array for name, (_, array) in arrays.items()}, whole, {"format": "pt"})
    assert read_tensors(whole) == expected


def test_real_safetensors(read_tensors, smollm2):
    expected = safetensors.deserialize((smollm2 / "model.safetensors").read_bytes())
    tensors = read_tensors(smollm2)
    assert len(tensors) == len(expected)
    assert [
        name for name, t in expected if tensors[name] != (t["dtype"].lower(), t["shape"], t["data"])
    ] == []
