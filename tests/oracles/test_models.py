"""Whole models through the command line, against transformers in f32 and against llama.cpp."""

import itertools
import json
import os

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from llama_cpp_tools import llama_cpp_perplexity, run_llama_cpp
from model_architectures import LLAMA3, LLAMAS
from model_gguf import save_gguf
from model_oracle import (
    CPU,
    GREEDY,
    PROMPT,
    PROSE,
    answer,
    assert_greedy,
    assert_logprobs,
    assert_matches,
    large,
    load_reference,
    perplexity,
    reference_logits,
    reference_perplexity,
    save_random_model,
)


@pytest.fixture(scope="module")
def smollm2_reference(smollm2):
    return load_reference(smollm2)


@pytest.fixture(scope="module")
def smollm2_gguf(smollm2, smollm2_reference, tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm2") / "f16.gguf"
    yield save_gguf(path, smollm2_reference, smollm2, pre_tokenizer="smollm", matrix_type=np.float16)
    path.unlink()


@pytest.mark.parametrize("driver", ["cpu", "vulkan", "webgpu"])
def test_smollm2_chats_as_in_transformers(rondo, smollm2, smollm2_reference, find_device, driver):
    question = "Explain in a paragraph why the sky is blue."
    count = 48 if driver == "cpu" else 8
    result = answer(rondo, smollm2, question, "-n", count, "--device", find_device(driver), "--context", 256)

    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    messages = [{"role": "user", "content": question}]
    assert (
        result["prompt_tokens"]
        == tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    )
    assert result["text"] == tokenizer.decode(result["tokens"])
    assert result["finish_reason"] == "length"
    assert_matches(smollm2_reference, result, count)


def test_smollm2_ends_its_turn(rondo, smollm2, smollm2_reference):
    result = answer(rondo, smollm2, "What is the capital of France?", *CPU)
    expected = smollm2_reference.generate(torch.tensor([result["prompt_tokens"]]), max_new_tokens=100)[
        0
    ].tolist()
    assert result["prompt_tokens"] + result["tokens"] + [smollm2_reference.config.eos_token_id] == expected
    assert result["finish_reason"] == "stop"


@large
def test_smollm2_360m(rondo):
    names = [
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "model.safetensors",
    ]
    files = [hf_hub_download("HuggingFaceTB/SmolLM2-360M-Instruct", name) for name in names]
    folder = os.path.dirname(files[0])
    assert_matches(load_reference(folder), answer(rondo, folder, "Why is the sky blue?", "-n", 24, *CPU), 24)


def test_smollm2_gguf_continues_a_long_prompt(rondo, smollm2_gguf, smollm2_reference):
    result = answer(rondo, smollm2_gguf, PROSE[:3000], "--raw", "-n", 16, *GREEDY, *CPU)
    assert len(result["prompt_tokens"]) > 512
    assert_matches(smollm2_reference, result, 16)


# Compiling for a software renderer is slow, so Vulkan takes each architecture once.
@pytest.mark.parametrize(
    ("name", "layout", "driver"),
    [
        *itertools.product(LLAMAS, ["sharded", "gguf"], ["cpu"]),
        ("llama3", "gguf", "vulkan"),
        ("qwen2", "sharded", "vulkan"),
        ("qwen3", "sharded", "vulkan"),
    ],
)
def test_random_model_matches_transformers(rondo, find_device, tmp_path, name, layout, driver):
    device = find_device(driver)
    model_type, settings = LLAMAS[name]
    reference = save_random_model(tmp_path, model_type, max_shard_size="100KB", **settings)
    assert (tmp_path / "model.safetensors.index.json").exists()
    model = save_gguf(tmp_path / "model.gguf", reference, tmp_path) if layout == "gguf" else tmp_path
    assert_matches(
        reference, answer(rondo, model, PROMPT, "--raw", "-n", 24, *GREEDY, "--device", device), 24
    )


def test_rope_scaling_in_the_spelling_of_transformers_4(rondo, tmp_path):
    reference = save_random_model(tmp_path, "llama", rope_parameters=LLAMA3)
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_matches(reference, answer(rondo, tmp_path, PROMPT, "--raw", "-n", 24, *GREEDY, *CPU), 24)


def test_repeat_penalty_is_that_of_transformers(rondo, tmp_path):
    reference = save_random_model(tmp_path, "llama", tie_word_embeddings=True)
    result = answer(rondo, tmp_path, PROMPT, "--raw", "-n", 40, "--repeat-penalty", 2, *GREEDY, *CPU)
    logits = reference_logits(reference, result)
    penalize = transformers.RepetitionPenaltyLogitsProcessor(2.0)
    scores = [
        penalize(
            torch.tensor([result["prompt_tokens"] + result["tokens"][:step]]), logits[step : step + 1].clone()
        )
        for step in range(40)
    ]
    assert result["tokens"] != logits.argmax(-1).tolist()
    assert_greedy(torch.cat(scores), result["tokens"])
    assert_logprobs(logits, result, 0.025)


def test_sampling_defaults_come_from_generation_config(rondo, tmp_path):
    reference = save_random_model(tmp_path, "qwen2")
    (tmp_path / "generation_config.json").write_text('{"do_sample": true, "temperature": 5, "top_k": 3}')
    result = answer(rondo, tmp_path, PROMPT, "--raw", "-n", 60, "--seed", 1, *CPU)
    logits = reference_logits(reference, result)
    chosen = logits[range(60), result["tokens"]]
    assert (chosen >= logits.topk(3).values[:, 2] - 0.025).all()
    assert set((logits > chosen[:, None]).sum(-1).tolist()) >= {0, 1, 2}
    assert_logprobs(logits, result, 0.025)


@pytest.mark.parametrize(("context", "driver"), [(33, "cpu"), (700, "cpu"), (33, "vulkan")])
def test_perplexity_matches_transformers(rondo, find_device, tmp_path, context, driver):
    device = find_device(driver)
    reference = save_random_model(tmp_path, "qwen3", head_dim=32)
    (tmp_path / "text").write_text(PROSE[:3200])
    tokens = json.loads(rondo("tokenize", tmp_path, "--json", stdin=PROSE[:3200]).stdout)["tokens"]
    ours = perplexity(rondo, tmp_path, tmp_path / "text", "--context", context, "--device", device)
    assert ours == pytest.approx(reference_perplexity(reference, tokens, context), rel=1e-3)


@pytest.mark.parametrize("name", ["llama3", "qwen2", "qwen3"])
def test_random_gguf_with_bos_matches_llama_cpp(rondo, llama_cpp, tmp_path, name):
    model_type, settings = LLAMAS[name]
    reference = save_random_model(tmp_path, model_type, **settings)
    model = save_gguf(tmp_path / "model.gguf", reference, tmp_path, add_bos=True)
    (tmp_path / "text").write_text(PROSE[:600])
    ours = perplexity(rondo, model, tmp_path / "text", "--context", 32, *CPU)
    assert ours == pytest.approx(llama_cpp_perplexity(llama_cpp, model, tmp_path / "text", 32), rel=1e-3)


@pytest.mark.parametrize("recipe", ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K_M", "Q5_K_M", "Q6_K"])
def test_perplexity_is_within_a_percent_of_llama_cpp(rondo, llama_cpp, smollm2_gguf, tmp_path, recipe):
    if recipe not in ("Q8_0", "Q4_0", "Q4_K_M") and not os.environ.get("RONDO_LARGE_MODELS"):
        pytest.skip("each recipe takes half a minute; set RONDO_LARGE_MODELS=1 to run all")
    model, text = tmp_path / "model.gguf", tmp_path / "text"
    run_llama_cpp(llama_cpp, "llama-quantize", smollm2_gguf, model, recipe)
    text.write_text(PROSE[:5000])
    ours = perplexity(rondo, model, text, "--context", 128, *CPU)
    theirs = llama_cpp_perplexity(llama_cpp, model, text, 128)
    model.unlink()
    print(f"{recipe}: Rondo {ours:.3f}, llama.cpp {theirs:.3f}")
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("recipe", ["Q8_0", "Q4_0"])
def test_quantizing_while_loading_equals_llama_quantize(rondo, llama_cpp, tmp_path, recipe):
    reference = save_random_model(tmp_path, "qwen2")
    exact, quantized = save_gguf(tmp_path / "f32.gguf", reference, tmp_path), tmp_path / "quantized.gguf"
    run_llama_cpp(llama_cpp, "llama-quantize", exact, quantized, recipe)
    options = (PROMPT, "--raw", "-n", 16, *GREEDY, *CPU)
    expected = answer(rondo, quantized, *options)
    for model in (tmp_path, exact):
        result = answer(rondo, model, *options, "--quantize", recipe)
        assert (result["tokens"], result["logprobs"]) == (expected["tokens"], expected["logprobs"])


def test_parts_from_llama_gguf_split(rondo, llama_cpp, tmp_path):
    whole = save_gguf(tmp_path / "whole.gguf", save_random_model(tmp_path, "llama"), tmp_path)
    run_llama_cpp(llama_cpp, "llama-gguf-split", "--split-max-tensors", 8, whole, tmp_path / "part")
    first, options = tmp_path / "part-00001-of-00003.gguf", (PROMPT, "--raw", "-n", 16, *GREEDY, *CPU)
    assert answer(rondo, first, *options)["logprobs"] == answer(rondo, whole, *options)["logprobs"]

    (tmp_path / "part-00002-of-00003.gguf").unlink()
    assert "part-00002-of-00003.gguf" in rondo("run", first, *options, status=1).stderr
