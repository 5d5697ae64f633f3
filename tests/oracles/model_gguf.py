"""Writes a transformers model as GGUF, with the `gguf` package's names and llama.cpp's row order."""

import json

import gguf
import numpy as np

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}


def add_tokenizer(writer, folder, pre_tokenizer):
    description = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = description["model"]["vocab"]
    control = {token["id"] for token in description["added_tokens"]}
    merges = description["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in range(len(vocabulary))]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])


def interleave_halves(rows, head_width):
    return rows.reshape(-1, 2, head_width // 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def save_gguf(path, model, folder, *, pre_tokenizer="gpt-2", matrix_type=np.float32, add_bos=False):
    config = model.config
    architecture = ARCHITECTURES[config.model_type]
    head_width = model.model.layers[0].self_attn.head_dim
    base = config.rope_parameters["rope_theta"]

    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(base)
    add_tokenizer(writer, folder, pre_tokenizer)
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_add_bos_token(add_bos)
    if config.eos_token_id is not None:
        writer.add_eos_token_id(config.eos_token_id)

    if config.rope_parameters["rope_type"] == "llama3":
        unscaled = base ** -(np.arange(0, head_width, 2) / head_width)
        writer.add_tensor(
            "rope_freqs.weight", (unscaled / model.model.rotary_emb.inv_freq.numpy()).astype(np.float32)
        )
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if architecture == gguf.MODEL_ARCH.LLAMA and ("q_proj" in name or "k_proj" in name):
            values = interleave_halves(values, head_width)
        values = values.astype(matrix_type if values.ndim == 2 else np.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), values)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
