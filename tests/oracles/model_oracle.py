"""Random models in the layout of transformers, and checks of Rondo's answers against its f32 logits."""

import copy
import json
import os
import re
from pydoc_data.topics import topics

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

# English prose that every Python carries.
PROSE = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "exceptions", "truth")).split())
PROMPT = PROSE[:200]  # More than one page of the cache.

GREEDY = ("--temperature", 0)
CPU = ("--device", "cpu")

TINY = {
    "vocab_size": 384,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
}

# Where the top two logits are closer than this, either may win.
MARGIN = 0.05

large = pytest.mark.skipif(
    not os.environ.get("RONDO_LARGE_MODELS"), reason="set RONDO_LARGE_MODELS=1 to download this model"
)


def save_tokenizer(folder, size):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<s>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator([PROSE], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))


def save_random_model(folder, model_type, *, dtype=torch.float32, max_shard_size="50GB", **settings):
    """Returns the model in f32. Norms and biases are random too, and no token ends a turn.

    A setting of None removes that of TINY.
    """
    torch.manual_seed(0)
    settings = {key: value for key, value in (TINY | settings).items() if value is not None}
    config = transformers.AutoConfig.for_model(
        model_type, **copy.deepcopy(settings), bos_token_id=0, eos_token_id=None, pad_token_id=None
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "norm" in name or re.search(r"ln_.\.weight", name):
                # These two add 1 to most of their norms' weights.
                shifted = model_type in ("gemma3_text", "qwen3_5_text") and "linear_attn" not in name
                parameter.uniform_(0.5 - shifted, 1.5 - shifted)
            elif "A_log" in name:
                parameter.uniform_(-4, 0)
            else:
                # Large enough for attention to be selective, so that a wrong position shows.
                parameter.normal_(std=1.5 * parameter.shape[-1] ** -0.5 if parameter.dim() >= 2 else 0.5)
        for name, buffer in model.named_buffers():
            if "expert_bias" in name:
                buffer.normal_(std=0.2)
    model.to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    save_tokenizer(folder, TINY["vocab_size"])
    return load_reference(folder)


def load_reference(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def answer(rondo, model, prompt, *options):
    return json.loads(rondo("run", model, prompt, "--json", *options).stdout)


def perplexity(rondo, model, text_file, *options):
    return json.loads(rondo("perplexity", model, text_file, "--json", *options).stdout)["perplexity"]


def reference_logits(reference, result):
    """[answer tokens, vocabulary]: what the reference predicts at each step of Rondo's answer."""
    with torch.no_grad():
        logits = reference(torch.tensor([result["prompt_tokens"] + result["tokens"][:-1]])).logits[0]
    return logits[len(result["prompt_tokens"]) - 1 :]


def assert_greedy(scores, tokens):
    best = scores.topk(2)
    clear = best.values[:, 0] - best.values[:, 1] >= MARGIN
    assert clear.sum() >= len(tokens) / 2, "too few steps have a clear winner for this to test anything"
    assert torch.tensor(tokens)[clear].tolist() == best.indices[clear, 0].tolist()


def assert_logprobs(logits, result, tolerance):
    expected = logits.log_softmax(-1)[range(len(logits)), result["tokens"]]
    torch.testing.assert_close(torch.tensor(result["logprobs"]), expected, atol=tolerance, rtol=0)


def assert_matches(reference, result, count, tolerance=MARGIN / 2):
    """`result` is a greedy answer of `count` tokens. Keys and values in f16 are what the tolerance allows for."""
    assert len(result["tokens"]) == count
    logits = reference_logits(reference, result)
    assert_greedy(logits, result["tokens"])
    assert_logprobs(logits, result, tolerance)


def reference_perplexity(reference, tokens, context):
    chunks = torch.tensor(tokens[: len(tokens) // context * context]).view(-1, context)
    with torch.no_grad():
        logits = reference(chunks).logits[:, context // 2 : -1]
    return (
        torch.nn.functional.cross_entropy(logits.transpose(1, 2), chunks[:, context // 2 + 1 :]).exp().item()
    )
