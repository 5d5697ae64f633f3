"""Each architecture beyond Llama's, on random weights, against transformers in f32 and against llama.cpp."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
import transformers
from llama_cpp_tools import llama_cpp_perplexity
from model_architectures import ARCHITECTURES, EXPERTS, GEMMA_ROPES, LONG_ROPE, YARN
from model_gguf import save_gguf
from model_oracle import (
    CPU,
    GREEDY,
    PROMPT,
    PROSE,
    answer,
    assert_matches,
    load_reference,
    perplexity,
    reference_perplexity,
    save_random_model,
)
from safetensors.torch import load_file, save_file
from saved_models import model_saver


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return model_saver(tmp_path_factory, ARCHITECTURES)


def check(rondo, model, reference, *options, prompt=PROMPT):
    result = answer(rondo, model, prompt, "--raw", "-n", 24, *GREEDY, *(options or CPU))
    assert_matches(reference, result, 24)


def edit_config(folder, **changes):
    """None removes a setting."""
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({k: v for k, v in config.items() if v is not None}))


def edit_tensors(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})


def copy_of(saved, name, tmp_path):
    folder, _, reference = saved(name)
    return shutil.copytree(folder, tmp_path / name, ignore=shutil.ignore_patterns("*.gguf")), reference


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_both_kinds_of_file_match_transformers(rondo, saved, name):
    folder, file, reference = saved(name)
    check(rondo, folder, reference)
    check(rondo, file, reference)


@pytest.mark.parametrize("name", ["gpt-oss", "lfm2moe", "qwen35"])
def test_fused_tensors_match_transformers(rondo, saved, tmp_path, name):
    folder, _, reference = saved(name)
    check(rondo, save_gguf(tmp_path / "fused.gguf", reference, folder, fused=True), reference)


# llama.cpp ignores the windows of the first two, and lacks the others.
@pytest.mark.parametrize(
    "name", sorted(ARCHITECTURES.keys() - {"mistral-window", "phi3-window", "bitnet-relu2", "gpt-oss"})
)
def test_perplexity_matches_llama_cpp(rondo, llama_cpp, saved, tmp_path, name):
    file = saved(name)[1]
    (tmp_path / "text").write_text(PROSE[:600])
    ours = perplexity(rondo, file, tmp_path / "text", "--context", 64, *CPU)
    theirs = llama_cpp_perplexity(llama_cpp, file, tmp_path / "text", 64, "--threads", 1)
    assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("name", ["gemma3", "lfm2moe", "qwen35"])
def test_several_batches_match_transformers(rondo, saved, tmp_path, name):
    folder, _, reference = saved(name)
    (tmp_path / "text").write_text(PROSE[:3200])
    tokens = json.loads(rondo("tokenize", folder, "--json", stdin=PROSE[:3200]).stdout)["tokens"]
    ours = perplexity(rondo, folder, tmp_path / "text", "--context", 700, *CPU)
    assert ours == pytest.approx(reference_perplexity(reference, tokens, 700), rel=1e-4)


FOLDERS_ONLY = {
    "some-layers-slide": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 30, "max_window_layers": 1},
    ),
    "yarn-settings": ("llama", {"rope_parameters": YARN | {"beta_fast": 8.0, "attention_factor": 1.5}}),
    "yarn-mscale": ("llama", {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    "unnormalised-experts": ("qwen3_moe", EXPERTS | {"mlp_only_layers": [1], "dtype": torch.bfloat16}),
    "biased-convolution": ("lfm2", ARCHITECTURES["lfm2"][1] | {"conv_bias": True, "conv_L_cache": 4}),
    "scaled-experts": (
        "lfm2_moe",
        ARCHITECTURES["lfm2moe"][1] | {"use_expert_bias": False, "routed_scaling_factor": 1.7},
    ),
    "gemma-scale": ("gemma3_text", ARCHITECTURES["gemma3"][1] | {"query_pre_attn_scalar": 50}),
    "tight-limit": ("gpt_oss", ARCHITECTURES["gpt-oss"][1] | {"swiglu_limit": 1.0}),
    "wider-values": ("qwen3_5_text", ARCHITECTURES["qwen35"][1] | {"linear_value_head_dim": 24}),
}


@pytest.mark.parametrize("name", FOLDERS_ONLY)
def test_settings_that_only_a_folder_has(rondo, tmp_path, name):
    model_type, settings = FOLDERS_ONLY[name]
    check(rondo, tmp_path, save_random_model(tmp_path, model_type, **settings))


def test_long_rope_takes_its_short_list_within_the_original_context(rondo, tmp_path):
    reference = save_random_model(
        tmp_path, "phi3", rope_parameters=LONG_ROPE, original_max_position_embeddings=256
    )
    for model in (tmp_path, save_gguf(tmp_path / "model.gguf", reference, tmp_path)):
        check(rondo, model, reference, "--context", 256, *CPU)


def test_gemma3_with_vision_in_the_spelling_of_transformers_4(rondo, saved, tmp_path):
    folder, reference = copy_of(saved, "gemma3", tmp_path)
    edit_config(
        folder, rope_parameters=None, layer_types=None, rope_scaling={"rope_type": "linear", "factor": 8}
    )
    assert GEMMA_ROPES["full_attention"]["rope_theta"] == 1e6, "the default"
    text = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))
    edit_tensors(
        folder,
        lambda tensors: (
            {f"language_model.{name}": tensor for name, tensor in tensors.items()}
            | {"vision_tower.patches": torch.ones(3)}
        ),
    )
    check(rondo, folder, reference)


@pytest.mark.parametrize("linear_class", ["bitlinear", "autobitlinear"])
def test_packed_bitnet(rondo, tmp_path, linear_class):
    sizes = {"hidden_size": 256, "num_attention_heads": 8}
    reference = save_random_model(tmp_path, "bitnet", **sizes)

    def pack(tensors):
        for name in [name for name in tensors if name.endswith("_proj.weight")]:
            scale = tensors[name].abs().mean().half().float()
            codes = (tensors[name] / scale).round().clamp(-1, 1)
            reference.get_parameter(name).data = codes * scale
            tensors[name] = transformers.integrations.bitnet.pack_weights(codes)
            tensors[f"{name}_scale"] = (1 / scale if linear_class == "bitlinear" else scale).reshape(1)
        return tensors

    edit_tensors(tmp_path, pack)
    edit_config(tmp_path, quantization_config={"quant_method": "bitnet", "linear_class": linear_class})
    check_quantized(rondo, tmp_path, reference, tmp_path)
    assert "in tq2_0" in rondo("convert", tmp_path, tmp_path / "m.gguf").stdout.lower()
    check_quantized(rondo, tmp_path / "m.gguf", reference, tmp_path)


def check_quantized(rondo, model, reference, folder):
    """Rondo rounds a quantised matrix's input to 8 bits, so only perplexities can be compared."""
    (folder / "text").write_text(PROSE[:3200])
    tokens = json.loads(rondo("tokenize", model, "--json", stdin=PROSE[:3200]).stdout)["tokens"]
    ours = perplexity(rondo, model, folder / "text", "--context", 64, *CPU)
    assert ours == pytest.approx(reference_perplexity(reference, tokens, 64), rel=0.01)


def test_gpt_oss_in_mxfp4(rondo, saved, tmp_path):
    folder, _ = copy_of(saved, "gpt-oss", tmp_path)
    reference = load_reference(folder)
    random = torch.Generator().manual_seed(0)

    def pack(tensors):
        for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
            experts, inputs, outputs = tensors.pop(name).shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), generator=random).byte()
            scales = torch.randint(121, 124, blocks.shape[:-1], generator=random).byte()
            tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
            unpacked = transformers.integrations.mxfp4.convert_moe_packed_tensors(blocks, scales)
            reference.get_parameter(name).data = unpacked.float()
        return tensors

    edit_tensors(folder, pack)
    edit_config(folder, quantization_config={"quant_method": "mxfp4"})
    check_quantized(rondo, folder, reference, folder)


def test_experts_quantized_while_loading(rondo, saved):
    folder, file, _ = saved("qwen3moe")
    options = (PROMPT, "--raw", "-n", 8, "--quantize", "q8_0", *GREEDY, *CPU)
    assert answer(rondo, folder, *options)["logprobs"] == answer(rondo, file, *options)["logprobs"]


def test_bitnet_scales(rondo, saved, tmp_path, monkeypatch):
    folder, _, reference = saved("bitnet")
    add_tensor = gguf.GGUFWriter.add_tensor

    def add_scaled(writer, name, values):
        if name.startswith("blk.") and values.ndim == 2:
            scale = np.float32([len(name) / 64])
            add_tensor(writer, name.replace("weight", "scale"), scale)
            values = values / scale
        add_tensor(writer, name, values)

    monkeypatch.setattr(gguf.GGUFWriter, "add_tensor", add_scaled)
    check(rondo, save_gguf(tmp_path / "scaled.gguf", reference, folder), reference)


# On the CPU. Attention and an MLP take five steps. Gemma's two further norms, a router and its choice, and
# the weights of that choice, are the rest. Convolutions share one step that finds their rows.
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("granite", 2 * 5),
        ("phi3", 2 * 5),
        ("gpt2", 2 * 5),
        ("bitnet-relu2", 2 * 5),
        ("gemma3", 6 * 7),
        ("lfm2", 1 + 4 + 5 + 4),
        ("qwen3moe", 2 * 8),
        ("lfm2moe", 1 + 4 + 8 + 7),
        ("gpt-oss", 2 * 8),
        ("qwen35", 1 + 8 + 7 + 8),
    ],
)
def test_dispatches(rondo, saved, name, steps):
    plan = rondo("inspect", saved(name)[1], "--plan", "--quantize", "q8_0", *CPU).stdout
    dispatches = int(plan.split(" dispatches for each token")[0].split()[-1])
    # The embedding, RoPE's angles, the logits, the draw and the new state.
    assert dispatches <= steps + 5, plan


def test_gpt2_with_its_real_weights(rondo):
    from huggingface_hub import snapshot_download

    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = snapshot_download("openai-community/gpt2", allow_patterns=files)
    check(rondo, folder, load_reference(folder), prompt=PROSE[:400])
    refusal = rondo("run", folder, "x", "--raw", "--context", 1025, *CPU, status=1).stderr
    assert "has learned only 1024 positions" in refusal
