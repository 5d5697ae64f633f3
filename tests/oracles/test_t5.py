"""T5 through `rondo run`, against transformers in f32 and against llama.cpp."""

import json
import os
import re
import shutil

import gguf
import pytest
import torch
import transformers
from encoder_models import hub_folder, load_tokenizer, save_random_t5, save_t5_gguf
from llama_cpp_tools import run_llama_cpp
from model_oracle import PROSE, answer, assert_greedy, assert_logprobs, large

DEVICE = os.environ.get("RONDO_DEVICE") or "cpu"
GREEDY = ("--temperature", 0, "--device", DEVICE)
# Longer than the largest distance that has its own bias.
PROMPT = PROSE[:180].lower().strip()


@pytest.fixture(scope="module", params=["relu", "gated"])
def t5(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    return folder, save_random_t5(folder, gated=request.param == "gated")


@pytest.fixture(scope="module")
def flan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flan")
    return folder, save_random_t5(folder, gated=True)


def logits_of(model, result):
    """[answer tokens, vocabulary]: what the reference predicts at each step of Rondo's answer."""
    started = torch.tensor([[model.config.decoder_start_token_id, *result["tokens"][:-1]]])
    with torch.no_grad():
        return model(torch.tensor([result["prompt_tokens"]]), decoder_input_ids=started).logits[0]


def test_folder_and_gguf(rondo, t5, tmp_path):
    folder, model = t5
    for path in (folder, save_t5_gguf(tmp_path / "m.gguf", model, folder)):
        # Sampling varies the tokens, and the answer outgrows several sizes of the cache.
        result = answer(rondo, path, PROMPT, "-n", 140, "--top-k", 5, "--seed", 1, "--device", DEVICE)
        assert result["prompt_tokens"] == load_tokenizer(folder).encode(PROMPT).ids
        assert (len(result["tokens"]), result["finish_reason"]) == (140, "length")
        assert_logprobs(logits_of(model, result), result, 1e-3)
    result = answer(rondo, folder, "the name", "-n", 20, *GREEDY)
    assert_greedy(logits_of(model, result), result["tokens"])


def test_converted(rondo, t5, tmp_path):
    folder, model = t5
    rondo("convert", folder, tmp_path / "m.gguf")
    result = answer(rondo, tmp_path / "m.gguf", PROMPT, "-n", 10, "--device", DEVICE)
    assert result["prompt_tokens"] == load_tokenizer(folder).encode(PROMPT).ids
    assert_logprobs(logits_of(model, result), result, 1e-2)


def test_converted_real_weights_run_in_llama_cpp(rondo, llama_cpp, tmp_path):
    folder, file = hub_folder("google/flan-t5-small"), tmp_path / "m.gguf"
    rondo("convert", folder, file, "--quantize", "q8_0")
    prompt = "translate English to German: The  \ufb01ne house is wonderful."
    ours = answer(rondo, file, prompt, "-n", 12, "--device", DEVICE)
    assert ours["prompt_tokens"] == load_tokenizer(folder).encode(prompt).ids
    options = ("-m", file, "-p", prompt, "-n", 12, "--temp", 0, "-no-cnv", "-dev", "none", "-t", 1)
    theirs = run_llama_cpp(llama_cpp, "llama-completion", *options, with_stderr=False)
    assert "Haus" in ours["text"]
    assert theirs.strip().removesuffix(" [end of text]") == ours["text"]
    file.unlink()


def test_a_decoding_layer_is_eight_steps(rondo, flan):
    plans = rondo("run", flan[0], "the name", "-n", 2, "--device", "cpu", env={"RONDO_DEBUG": 3}).stderr
    # Three more embed and make the biases, and three give the next token.
    assert int(re.findall(r"planned (\d+) steps", plans)[-1]) <= 8 * flan[1].config.num_decoder_layers + 6


def test_quantised(rondo, flan, tmp_path):
    folder, model = flan
    path = save_t5_gguf(tmp_path / "m.gguf", model, folder, gguf.GGMLQuantizationType.Q8_0)
    for source in ((path,), (folder, "--quantize", "q8_0")):
        result = answer(rondo, source[0], PROMPT, "-n", 10, *GREEDY, *source[1:])
        assert_logprobs(logits_of(model, result), result, 0.15)


def test_gguf_equals_llama_cpp(rondo, llama_cpp, flan, tmp_path):
    path = save_t5_gguf(tmp_path / "m.gguf", flan[1], flan[0])
    options = ("-m", path, "-p", PROMPT, "-n", 12, "--temp", 0, "-no-cnv", "-dev", "none", "-t", 1)
    theirs = run_llama_cpp(llama_cpp, "llama-completion", *options, with_stderr=False)
    text = answer(rondo, path, PROMPT, "-n", 12, *GREEDY)["text"].strip()
    assert text
    assert theirs.strip() == text


def test_streaming_stops_and_limits(rondo, flan):
    folder = flan[0]
    options = ("--top-k", 5, "--seed", 2, "--device", DEVICE)
    whole = answer(rondo, folder, "the name", "-n", 30, *options)
    assert rondo("run", folder, "the name", "-n", 30, *options).stdout == whole["text"] + "\n"

    stop = whole["text"][10:13]
    stopped = answer(rondo, folder, "the name", "--stop", stop, *options)
    assert (stopped["text"], stopped["finish_reason"]) == (whole["text"].partition(stop)[0], "stop")

    assert answer(rondo, folder, "the name", "--context", 21, *options)["tokens"] == whole["tokens"][:21]
    assert "more than the context of 21" in rondo("run", folder, PROMPT, "--context", 21, status=1).stderr
    assert "must be from 1 to" in rondo("run", folder, "a", "--context", 2**30, status=1).stderr


def test_mistakes_are_named(rondo, flan, tmp_path):
    shutil.copytree(flan[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "text").write_text(PROSE)
    assert "can only answer prompts" in rondo("perplexity", tmp_path, tmp_path / "text", status=1).stderr
    for option, value in (("--gpu-layers", 0), ("--split", 1), ("--cpu-mlps", 1), ("--memory-limit", "1GiB")):
        refusal = rondo("run", tmp_path, "a", option, value, status=1).stderr
        assert re.search(f"on one device, and take no .*{option}", refusal)
    config = json.loads((tmp_path / "config.json").read_bytes())
    for change, message in (
        ({"feed_forward_proj": "gated-silu"}, "'gated-silu' is not supported"),
        ({"decoder_start_token_id": 999}, "decoder_start_token_id is 999"),
        ({"relative_attention_max_distance": 8}, "32 buckets up to a distance of 8"),
        ({"num_decoder_layers": 1}, "has no place"),
    ):
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        assert message in rondo("run", tmp_path, "a", status=1).stderr


@pytest.mark.parametrize("name", ["google/flan-t5-small", pytest.param("google-t5/t5-small", marks=large)])
def test_real_weights(rondo, name):
    folder = hub_folder(name)
    model = transformers.T5ForConditionalGeneration.from_pretrained(folder)
    tokenizer = load_tokenizer(folder)
    for prompt in (
        "translate English to German: The house is wonderful.",
        "summarize: " + PROSE[:800].strip(),
    ):
        result = answer(rondo, folder, prompt, "-n", 24, "--device", DEVICE)
        tokens = tokenizer.encode(prompt).ids
        expected = model.generate(torch.tensor([tokens]), max_new_tokens=24)[0].tolist()
        assert result["prompt_tokens"] == tokens
        assert result["tokens"] + [1] * (result["finish_reason"] == "stop") == expected[1:]
        assert result["text"] == tokenizer.decode(expected)
        assert_logprobs(logits_of(model, result), result, 1e-3)
