"""Models too large for a software renderer, on a real GPU. These need neither `gguf` nor llama.cpp.

RONDO_TEST_GGUF names a quantised SmolLM2. With it set, nothing is downloaded.
"""

import json
import os

import pytest
import torch
from model_architectures import ARCHITECTURES
from model_oracle import (
    GREEDY,
    PROSE,
    answer,
    assert_matches,
    perplexity,
    reference_perplexity,
    save_random_model,
)

WIDE_MODELS = {
    "llama": {
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_attention_heads": 32,
        "dtype": torch.float16,
    },
    "qwen2": {
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
    },
    "qwen3": {
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_attention_heads": 16,
        "dtype": torch.bfloat16,
    },
}


@pytest.fixture(scope="module")
def gpu(find_device):
    """The first GPU, of those that RONDO_DEVICE allows."""
    wanted = os.environ.get("RONDO_DEVICE", "").removeprefix("auto")
    return "--device", find_device(wanted, real_gpu=True)


@pytest.fixture(scope="module")
def quantized_smollm2(request):
    """The model, and the options that quantise it."""
    if path := os.environ.get("RONDO_TEST_GGUF"):
        return path, ()
    return request.getfixturevalue("smollm2"), ("--quantize", "q8_0")


@pytest.fixture(scope="module", params=WIDE_MODELS)
def wide_model(request, gpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    settings = {"vocab_size": 32000, "num_key_value_heads": 8, "max_position_embeddings": 4096}
    yield folder, save_random_model(folder, request.param, **settings | WIDE_MODELS[request.param])
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize("characters", [20, 200, 3000])
def test_wide_model_matches_transformers(rondo, gpu, wide_model, characters):
    folder, reference = wide_model
    assert_matches(reference, answer(rondo, folder, PROSE[:characters], "--raw", "-n", 32, *GREEDY, *gpu), 32)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_matches_transformers(rondo, gpu, tmp_path, name):
    model_type, settings = ARCHITECTURES[name]
    reference = save_random_model(tmp_path, model_type, **settings)
    for characters in (200, 1500):
        result = answer(rondo, tmp_path, PROSE[:characters], "--raw", "-n", 24, *GREEDY, *gpu)
        assert_matches(reference, result, 24)


def test_an_adapter_trains_and_answers_as_on_the_cpu(rondo, gpu, tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    save_random_model(tmp_path, "llama", **sizes)
    data = tmp_path / "data.jsonl"
    data.write_text("".join(json.dumps({"text": PROSE[at : at + 200]}) + "\n" for at in range(0, 800, 200)))
    model = (tmp_path, "--quantize", "q8_0")

    def losses(output, *device):
        options = ("-o", tmp_path / output, "--steps", 4, "--lr", 0.002, "--json")
        return json.loads(rondo("finetune", *model, data, *options, *device).stdout)["losses"]

    trained = losses("gpu", *gpu)
    assert trained == pytest.approx(losses("cpu", "--device", "cpu"), rel=5e-3)
    assert trained[-1] < trained[0] - 0.2

    (tmp_path / "text").write_text(PROSE[:800])
    arguments = (rondo, tmp_path, tmp_path / "text", "--context", 64, "--lora", tmp_path / "gpu")
    assert perplexity(*arguments, *gpu) == pytest.approx(perplexity(*arguments, "--device", "cpu"), rel=2e-3)


def test_wide_perplexity_matches_transformers(rondo, gpu, wide_model, tmp_path):
    folder, reference = wide_model
    (tmp_path / "text").write_text(PROSE[:2500])
    tokens = json.loads(rondo("tokenize", folder, "--json", stdin=PROSE[:2500]).stdout)["tokens"]
    ours = perplexity(rondo, folder, tmp_path / "text", "--context", 512, *gpu)
    assert ours == pytest.approx(reference_perplexity(reference, tokens, 512), rel=2e-3)


@pytest.mark.parametrize("context", [32, 128, 1024])
def test_quantized_perplexity_agrees_with_the_cpu(rondo, gpu, quantized_smollm2, tmp_path, context):
    model, options = quantized_smollm2
    (tmp_path / "text").write_text(PROSE)
    arguments = (rondo, model, tmp_path / "text", "--context", context, *options)
    assert perplexity(*arguments, *gpu) == pytest.approx(perplexity(*arguments, "--device", "cpu"), rel=0.01)


@pytest.mark.parametrize("depth", [0, 6000])
def test_quantized_answer_agrees_with_the_cpu(rondo, gpu, quantized_smollm2, depth):
    model, options = quantized_smollm2
    # Each token of a count is all but certain, so rounding cannot change the path.
    prompt = PROSE[:depth] + "\n\n" + ", ".join(map(str, range(1, 30))) + ","
    arguments = (rondo, model, prompt, "--raw", "-n", 64, *GREEDY, *options)
    ours, expected = answer(*arguments, *gpu), answer(*arguments, "--device", "cpu")
    assert ours["text"].startswith(" 30, 31, 32, 33")
    assert ours["tokens"] == expected["tokens"]
    assert ours["logprobs"] == pytest.approx(expected["logprobs"], abs=0.1)


def test_a_seed_repeats_a_sampled_answer(rondo, gpu, quantized_smollm2):
    model, options = quantized_smollm2
    arguments = (rondo, model, "Once upon a time", "--raw", "-n", 200, "--temperature", 1, *options, *gpu)
    first, again, other = (answer(*arguments, "--seed", seed)["tokens"] for seed in (1, 1, 2))
    assert first == again != other


def test_a_long_run_repeats_exactly(rondo, gpu, quantized_smollm2):
    """A race between kernels that overlap would change a bit somewhere. Counting never ends the turn."""
    model, options = quantized_smollm2
    prompt = ", ".join(map(str, range(1, 200))) + ","
    arguments = (rondo, model, prompt, "--raw", "-n", 10000, "--context", 11264, *GREEDY, *options, *gpu)
    first, again = answer(*arguments), answer(*arguments)
    assert len(first["tokens"]) == 10000
    assert (first["tokens"], first["logprobs"]) == (again["tokens"], again["logprobs"])
