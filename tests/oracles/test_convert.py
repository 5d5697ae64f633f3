"""`rondo convert`: its files, as Rondo, llama.cpp and the `gguf` package read them."""

import json
import resource
import shutil

import gguf
import numpy as np
import pytest
import torch
from llama_cpp_tools import llama_cpp_perplexity, run_llama_cpp
from model_architectures import ARCHITECTURES, EXPERTS, LLAMAS, YARN
from model_oracle import CPU, PROSE, answer, perplexity, save_random_model
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

MODELS = {
    name: (LLAMAS | ARCHITECTURES)[name]
    for name in ["llama-biased", "llama3", "qwen3", "granite", "gemma3", "phi3", "gpt2", "lfm2", "lfm2moe",
                 "qwen3moe", "gpt-oss-rounded", "qwen35", "bitnet", "bitnet-relu2"]
} | {"qwen2": ("qwen2", {"rope_parameters": YARN | {"attention_factor": 1.5}})}  # fmt: skip
TEXT = "Don't  split\n\n 12345 größe 東京, <s>if x:\tThe END's"


def convert(rondo, model, path, *options):
    return json.loads(rondo("convert", model, path, "--json", *options).stdout)


def tensors_of(path):
    return {tensor.name: (tensor.tensor_type.name, tensor.data) for tensor in gguf.GGUFReader(path).tensors}


def assert_same_tokens(rondo, llama_cpp, folder, file, text=TEXT):
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text, add_special_tokens=False).ids
    assert json.loads(rondo("tokenize", file, text, "--json").stdout)["tokens"] == expected
    options = ("-m", file, "-p", text, "--ids", "--no-bos", "--no-escape", "--log-disable")
    assert str(expected) in run_llama_cpp(llama_cpp, "llama-tokenize", *options)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    save_random_model(folder, "llama", dtype=torch.bfloat16, intermediate_size=168, vocab_size=400)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.mark.parametrize("name", MODELS)
def test_each_architecture_predicts_as_its_folder_does(rondo, llama_cpp, tmp_path, name):
    model_type, settings = MODELS[name]
    save_random_model(tmp_path, model_type, **settings | {"dtype": torch.float16})
    file, text = tmp_path / "model.gguf", tmp_path / "text"
    text.write_text(PROSE[:600])
    convert(rondo, tmp_path, file)
    expected = perplexity(rondo, tmp_path, text, "--context", 64, *CPU)
    assert perplexity(rondo, file, text, "--context", 64, *CPU) == pytest.approx(expected, rel=1e-4)
    if name != "bitnet-relu2":  # llama.cpp has no such architecture.
        assert llama_cpp_perplexity(llama_cpp, file, text, 64) == pytest.approx(expected, rel=2e-3)


def test_smollm2_is_as_good_as_from_llama_quantize(rondo, llama_cpp, smollm2, tmp_path):
    exact, ours, theirs, text = (
        tmp_path / name for name in ("bf16.gguf", "ours.gguf", "theirs.gguf", "text")
    )
    convert(rondo, smollm2, exact, "--quantize", "bf16")
    run_llama_cpp(llama_cpp, "llama-quantize", exact, theirs, "Q4_0")
    result = convert(rondo, smollm2, ours, "--quantize", "q4_0")
    assert result == {
        "file": str(ours),
        "bytes": ours.stat().st_size,
        "tensors": {"f32": 61, "q4_0": 210, "q8_0": 1},
    }
    text.write_text(PROSE[:1500])
    found, expected = (llama_cpp_perplexity(llama_cpp, file, text, 128) for file in (ours, theirs))
    assert found == pytest.approx(expected, rel=0.01)
    assert_same_tokens(rondo, llama_cpp, smollm2, ours, TEXT + "<|im_end|>")
    # The template and the token that ends a turn came along.
    options = ("What is 2 + 2? Answer in one word.", "--temperature", 0, "-n", 40, *CPU)
    chat, reference = answer(rondo, ours, *options), answer(rondo, smollm2, *options, "--quantize", "q4_0")
    assert (chat["prompt_tokens"], chat["finish_reason"]) == (reference["prompt_tokens"], "stop")
    for file in (exact, ours, theirs):
        file.unlink()


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0"])
def test_each_type_from_a_folder_or_a_gguf(rondo, original, tmp_path, kind):
    exact, direct, again = (tmp_path / name for name in ("exact.gguf", "direct.gguf", "again.gguf"))
    convert(rondo, original, exact, "--quantize", "bf16")
    convert(rondo, original, direct, "--quantize", kind)
    convert(rondo, exact, again, "--quantize", kind, "--threads", 1)
    assert direct.read_bytes() == again.read_bytes()

    source, found = load_file(original / "model.safetensors"), tensors_of(direct)
    is_float = kind.endswith("16")
    for name, original_name, expected in [
        ("blk.1.ffn_up.weight", "model.layers.1.mlp.up_proj.weight", kind),
        ("blk.1.ffn_down.weight", "model.layers.1.mlp.down_proj.weight", kind if is_float else "F16"),
        ("output.weight", "lm_head.weight", kind if is_float else "Q8_0"),
        ("output_norm.weight", "model.norm.weight", "F32"),
    ]:
        values = source[original_name].float().numpy()
        assert found[name][0] == expected
        np.testing.assert_array_equal(
            found[name][1], gguf.quants.quantize(values, gguf.GGMLQuantizationType[expected])
        )


def test_settings_come_along(rondo, folder, tmp_path):
    templates = [{"name": "default", "template": "{{ 1 }}"}, {"name": "tool_use", "template": "{{ 2 }}"}]
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    sampling = {"do_sample": True, "temperature": 0.5, "top_p": 0.75, "eos_token_id": [7, 9]}
    (folder / "generation_config.json").write_text(json.dumps(sampling))
    convert(rondo, folder, tmp_path / "m.gguf", "--quantize", "q8_0")
    keys = {key: field.contents() for key, field in gguf.GGUFReader(tmp_path / "m.gguf").fields.items()}
    expected = {
        "general.name": "model",
        "general.file_type": gguf.LlamaFileType.MOSTLY_Q8_0,
        "general.sampling.temp": 0.5,
        "general.sampling.top_p": 0.75,
        "tokenizer.ggml.eos_token_id": 7,
        "tokenizer.ggml.eot_token_id": 9,
        "tokenizer.chat_template": "{{ 1 }}",
        "tokenizer.chat_template.tool_use": "{{ 2 }}",
    }
    assert {key: keys[key] for key in expected} == expected
    assert keys["tokenizer.ggml.token_type"][383:] == [gguf.TokenType.NORMAL] + 16 * [gguf.TokenType.UNUSED]


@pytest.mark.parametrize("prefix", [True, False])
def test_sentencepiece_keeps_its_order_of_merges(rondo, llama_cpp, folder, tmp_path, prefix):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer.train_from_iterator([PROSE], trainers.BpeTrainer(vocab_size=400, special_tokens=specials))
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁")] * prefix + [normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    description = json.loads(tokenizer.to_str())
    del description["added_tokens"][3:]
    (folder / "tokenizer.json").write_text(json.dumps(description))
    convert(rondo, folder, tmp_path / "m.gguf")
    assert_same_tokens(rondo, llama_cpp, folder, tmp_path / "m.gguf", PROSE[:500] + TEXT)


def test_a_split_is_known_by_its_pattern(rondo, llama_cpp, folder, tmp_path):
    def split_by(pattern):
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Split(Regex(pattern), "isolated"), bytes_only]
        )
        tokenizer.save(str(folder / "tokenizer.json"))

    from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

    split_by(PRETOKENIZE_REGEX)
    convert(rondo, folder, tmp_path / "m.gguf")
    assert gguf.GGUFReader(tmp_path / "m.gguf").fields["tokenizer.ggml.pre"].contents() == "qwen2"
    assert_same_tokens(rondo, llama_cpp, folder, tmp_path / "m.gguf")
    split_by(r"\w+")
    assert (
        "GGUF cannot describe the pre-tokenizer"
        in rondo("convert", folder, tmp_path / "m.gguf", status=1).stderr
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (("bitnet", {"hidden_act": "silu"}), "cannot describe an output matrix of its own"),
        *(
            ((model_type, settings | {"attention_bias": True}), "cannot describe attention with biases")
            for model_type, settings in map(MODELS.get, ["bitnet", "gemma3", "qwen3", "qwen35", "qwen3moe"])
        ),
        (("qwen2", {"rope_parameters": YARN | {"beta_fast": 8.0}}), "cannot describe YaRN with these betas"),
        (("qwen3_moe", EXPERTS), "cannot describe weights of experts that do not add up to 1"),
        (
            ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}),
            "cannot describe this order of layers",
        ),
    ],
)
def test_what_gguf_cannot_say_is_refused(rondo, tmp_path, model, cause):
    save_random_model(tmp_path, model[0], **model[1])
    assert cause in rondo("convert", tmp_path, tmp_path / "m.gguf", status=1).stderr


def test_a_failure_leaves_what_was_there(rondo, folder, tmp_path):
    out = tmp_path / "out" / "m.gguf"
    convert(rondo, folder, out)
    before = out.read_bytes()

    def error(model, *options, **more):
        message = rondo("convert", model, out, *options, status=1, **more).stderr
        assert (list(out.parent.iterdir()), out.read_bytes()) == ([out], before)
        return message

    assert "is the model itself" in error(out, "--quantize", "q4_0")
    limit = (100_000, 100_000)
    assert "File too large" in error(
        folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    tensors = load_file(folder / "model.safetensors")
    for value, cause in [
        (2.0**20, "holds a value of size 1048576, too large for f16"),
        (np.nan, "holds an infinity or a NaN"),
    ]:
        tensors["lm_head.weight"][7, 7] = value
        save_file(tensors, folder / "model.safetensors")
        assert f"the tensor lm_head.weight {cause}" in error(folder)
    del tensors["model.norm.weight"]
    save_file(tensors, folder / "model.safetensors")
    assert "the tensor model.norm.weight is missing" in error(folder)
    assert (
        "expected f16, bf16, q8_0 or q4_0"
        in rondo("convert", folder, out, "--quantize", "q4_k", status=2).stderr
    )


def test_the_rarer_formats_from_llama_quantize(rondo, llama_cpp, tmp_path):
    parts = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    kinds = ["TQ1_0", "TQ2_0", "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4"]
    save_random_model(tmp_path, "llama", hidden_size=256, intermediate_size=512, num_attention_heads=8)
    exact, mixed, widened, text = (
        tmp_path / name for name in ("exact.gguf", "mixed.gguf", "wide.gguf", "text")
    )
    convert(rondo, tmp_path, exact)
    choices = [word for pair in zip(parts, kinds, strict=True) for word in ("--tensor-type", "=".join(pair))]
    run_llama_cpp(llama_cpp, "llama-quantize", *choices, exact, mixed, "Q8_0")
    assert {kind for kind, _ in tensors_of(mixed).values()} >= set(kinds)
    convert(rondo, mixed, widened)
    text.write_text(PROSE[:2000])
    expected = llama_cpp_perplexity(llama_cpp, mixed, text, 64)
    for file in (mixed, widened):
        assert perplexity(rondo, file, text, "--context", 64, *CPU) == pytest.approx(expected, rel=0.01)
