"""Chats with models that recite a fixed chain of tokens, in the markers of real families."""

import itertools
import json

import gguf
import numpy as np
from model_gguf import finish_file
from terminal import Terminal

WIDTH = 64
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6


def save_reciting_model(path, types, chain, template):
    """Each token of `chain` is followed by the next, whatever came before."""
    types = (
        {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL}
        | {f"<0x{i:02X}>": BYTE for i in range(256)}
        | types
    )
    tokens = list(types)
    embeddings, outputs = np.zeros((2, len(tokens), WIDTH), np.float32)
    for column, (token, following) in enumerate(itertools.pairwise(chain)):
        embeddings[tokens.index(token), column] = 1
        outputs[tokens.index(following), column] = 5

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(2)
    writer.add_context_length(256)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(list(types.values()))
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_add_space_prefix(False)
    writer.add_add_bos_token(False)
    writer.add_eos_token_id(tokens.index("</s>"))
    writer.add_chat_template(template)
    writer.add_tensor("token_embd.weight", embeddings)
    writer.add_tensor("output.weight", outputs)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    finish_file(writer)
    return tokens


def test_markers_typed_as_ordinary_tokens_end_a_turn(rondo, tmp_path):
    file = tmp_path / "model.gguf"
    types = dict.fromkeys(["<start_of_turn>", "<end_of_turn>", "Hi"], NORMAL)
    template = "<start_of_turn>{{ messages[0].content }}<end_of_turn>:"
    tokens = save_reciting_model(file, types, ["<0x3A>", "Hi", "<end_of_turn>", "<0x3A>"], template)
    result = json.loads(
        rondo("run", file, "a", "-n", 9, "--temperature", 0, "--device", "cpu", "--json").stdout
    )
    assert [tokens[i] for i in result["prompt_tokens"]] == [
        "<start_of_turn>",
        "<0x61>",
        "<end_of_turn>",
        "<0x3A>",
    ]
    assert (result["text"], result["finish_reason"]) == ("Hi", "stop")


def test_channels_stay_apart_and_only_the_final_one_is_remembered(bin_dir, tmp_path):
    file = tmp_path / "model.gguf"
    # A token has one follower, so a marker that comes twice is spelled the second time within an ordinary token.
    chain = [
        "<|channel|>",
        "analysis",
        "<|message|>",
        "hm",
        "<|end|>",
        "<|channel|>final<|message|>",
        "ok",
        "<|return|>",
    ]
    types = {token: CONTROL if token.count("<") == 1 else NORMAL for token in [*chain, "<|call|>"]}
    template = "{% for m in messages %}{{ m.content }}:{% endfor %}"
    tokens = save_reciting_model(file, types, ["<0x3A>", *chain], template)

    terminal = Terminal([bin_dir / "rondo", "run", file, "--temperature", "0", "--device", "cpu", "--json"])
    try:
        terminal.prompt()
        assert terminal.ask("a")["text"] == "".join(chain[:-1])
        assert [tokens[i] for i in terminal.ask("b")["prompt_tokens"]] == [
            "<0x61>",
            "<0x3A>",
            "ok",
            "<0x3A>",
            "<0x62>",
            "<0x3A>",
        ]
    finally:
        terminal.close()
