"""Quantised KV caches in each kind of layer, against transformers in f32, and behind the server."""

import pytest
from model_architectures import ARCHITECTURES
from model_oracle import CPU, GREEDY, PROMPT, answer, assert_logprobs, reference_logits, save_random_model
from served import Served, tiny_chat_model


# Windows, sinks, both kinds of recurrent layer, learned positions, and heads of 96.
@pytest.mark.parametrize(
    ("name", "wider"),
    [
        ("gemma3", {}),
        ("gpt-oss", {"num_local_experts": 2, "num_experts_per_tok": 2}),  # So that rounding picks no other.
        ("qwen35", {}),
        ("lfm2", {"num_attention_heads": 3, "num_key_value_heads": 1}),
        ("gpt2", {"num_attention_heads": 1}),
    ],
)
def test_q8_0_stays_close_to_transformers(rondo, tmp_path, name, wider):
    model_type, settings = ARCHITECTURES[name]
    reference = save_random_model(tmp_path, model_type, **settings | wider)
    result = answer(rondo, tmp_path, PROMPT, "--raw", "-n", 24, "--kv-cache", "q8_0", *GREEDY, *CPU)
    assert len(result["tokens"]) == 24
    assert_logprobs(reference_logits(reference, result), result, 0.1)


def test_the_server_takes_the_option(rondo, bin_dir, tmp_path):
    model, options = tiny_chat_model(tmp_path / "tiny"), ("--no-speculation", *CPU)
    halves, turbo = (
        answer(rondo, model, "the name", "--raw", "-n", 16, "--kv-cache", kind, *GREEDY, *options)["text"]
        for kind in ("f16", "turboquant")
    )
    with Served(bin_dir, model, "--kv-cache", "turboquant", *options) as server:
        served = server.client.completions.create(
            model="tiny", prompt="the name", temperature=0, max_tokens=16
        )
    assert served.choices[0].text == turbo != halves
