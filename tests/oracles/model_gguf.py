"""Writes a transformers model as GGUF, with the `gguf` package's names and llama.cpp's row order."""

import json

import gguf
import numpy as np

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "qwen3_5_text": gguf.MODEL_ARCH.QWEN35,
    "granite": gguf.MODEL_ARCH.GRANITE,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "phi3": gguf.MODEL_ARCH.PHI3,
    "gpt2": gguf.MODEL_ARCH.GPT2,
    "bitnet": gguf.MODEL_ARCH.BITNET,
    "lfm2": gguf.MODEL_ARCH.LFM2,
    "lfm2_moe": gguf.MODEL_ARCH.LFM2MOE,
    "gpt_oss": gguf.MODEL_ARCH.GPT_OSS,
}


def finish_file(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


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


def add_rope(writer, model, head_width):
    config = model.config
    rope = config.rope_parameters
    if "full_attention" in rope:
        writer.add_rope_freq_base_swa(rope["sliding_attention"]["rope_theta"])
        rope = rope["full_attention"]
    base, kind = rope["rope_theta"], rope["rope_type"]
    writer.add_rope_freq_base(base)
    writer.add_rope_dimension_count(int(head_width * rope.get("partial_rotary_factor", 1)))
    if "original_max_position_embeddings" in rope:
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
    if "attn_factor" in rope:
        writer.add_rope_scaling_yarn_attn_factor(rope["attn_factor"])
    if rope.get("truncate"):
        writer.add_bool(f"{writer.arch}.rope.scaling.yarn_truncate", True)
    if kind == "llama3":
        unscaled = base ** -(np.arange(0, head_width, 2) / head_width)
        divisors = unscaled / model.model.rotary_emb.inv_freq.numpy()
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
    if kind == "longrope":
        writer.add_rope_scaling_attn_factors(model.model.rotary_emb.attention_scaling)
        for length in ("long", "short"):
            writer.add_tensor(f"rope_factors_{length}.weight", np.float32(rope[f"{length}_factor"]))


def add_particulars(writer, config):
    kind = config.model_type
    if kind in ("gemma3_text", "gpt_oss", "mistral", "phi3") and config.sliding_window:
        writer.add_sliding_window(config.sliding_window)
    if kind == "gemma3_text" and config.final_logit_softcapping:
        writer.add_final_logit_softcapping(config.final_logit_softcapping)
    if kind == "granite":
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)
    if kind in ("lfm2", "lfm2_moe"):
        writer.add_shortconv_l_cache(config.conv_L_cache)
    if kind == "lfm2_moe":
        writer.add_leading_dense_block_count(config.num_dense_layers)
        writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    if kind in ("gpt_oss", "lfm2_moe", "qwen3_moe"):
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(
            getattr(config, "moe_intermediate_size", config.intermediate_size)
        )
    if kind == "qwen3_5_text":
        writer.add_ssm_conv_kernel(config.linear_conv_kernel_dim)
        writer.add_ssm_state_size(config.linear_key_head_dim)
        writer.add_ssm_group_count(config.linear_num_key_heads)
        writer.add_ssm_time_step_rank(config.linear_num_value_heads)
        writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
        writer.add_full_attention_interval(config.layer_types.index("full_attention") + 1)
        writer.add_rope_dimension_sections([*config.rope_parameters["mrope_section"], 0])


def delta_net_tensor(config, name, values):
    """GGUF orders the value heads so that their key heads take turns."""
    heads, width = config.linear_num_value_heads, config.linear_value_head_dim
    order = np.arange(heads).reshape(config.linear_num_key_heads, -1).T.flatten()
    channels = (order[:, None] * width + np.arange(width)).flatten()
    if "in_proj_qkv" in name or "conv1d" in name:
        values = np.concatenate([values[: -len(channels)], values[-len(channels) :][channels]])
    elif "in_proj_z" in name:
        values = values[channels]
    elif "out_proj" in name:
        values = values[:, channels]
    elif "norm" not in name:
        values = values[order]
    return name.replace("dt_bias", "dt_proj.bias"), -np.exp(values) if "A_log" in name else values


def converted_tensors(model, head_width):
    """Yields names that the `gguf` package knows, and values as llama.cpp wants them."""
    config = model.config
    kind = config.model_type
    for name, tensor in model.state_dict().items():
        values = tensor.numpy()
        if name == "lm_head.weight" and config.tie_word_embeddings:
            continue
        if kind in ("llama", "mistral", "granite") and ("q_proj" in name or "k_proj" in name):
            values = interleave_halves(values, head_width)
        if kind == "gpt2" and ".c_" in name:
            values = values.T
        if "linear_attn" in name:
            name, values = delta_net_tensor(config, name, values)
        elif kind in ("gemma3_text", "qwen3_5_text") and name.endswith("norm.weight"):
            values = values + 1
        if "conv" in name and values.ndim == 3:
            values = values.squeeze(1)
        name = name.replace("sinks", "sinks.weight").replace("expert_bias", "expert_bias.bias")
        name = name.replace("attn_sub_norm", "inner_attn_ln").replace("ffn_sub_norm", "ffn_layernorm")
        if ".experts." not in name:
            yield name, values
            continue
        prefix = name[: name.index(".experts.")].replace("feed_forward", "mlp") + ".experts"
        suffix = "bias" if name.endswith("_bias") else "weight"
        if kind == "gpt_oss" and suffix == "weight":
            values = values.swapaxes(1, 2)
        if "down_proj" in name:
            yield f"{prefix}.down_proj.{suffix}", values
        else:
            gate, up = (values[:, ::2], values[:, 1::2]) if kind == "gpt_oss" else np.split(values, 2, 1)
            yield f"{prefix}.gate_proj.{suffix}", gate
            yield f"{prefix}.up_proj.{suffix}", up


def fuse_tensors(tensors, layers):
    """As --fuse-qkv and --fuse-gate-up-exps do."""
    for layer in range(layers):
        for whole, parts, axis in [
            ("attn_qkv", ("attn_q", "attn_k", "attn_v"), 0),
            ("ffn_gate_up_exps", ("ffn_gate_exps", "ffn_up_exps"), 1),
        ]:
            for ending in ("weight", "bias"):
                names = [f"blk.{layer}.{part}.{ending}" for part in parts]
                if names[0] in tensors and (axis == 0 or ending == "weight"):
                    joined = np.concatenate([tensors.pop(name) for name in names], axis)
                    tensors[f"blk.{layer}.{whole}.{ending}"] = joined


def save_gguf(
    path, model, folder, *, pre_tokenizer="gpt-2", matrix_type=np.float32, add_bos=False, fused=False
):
    config = model.config
    kind = config.model_type
    architecture = ARCHITECTURES[kind]
    head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    kv_heads = config.num_attention_heads if kind == "gpt2" else config.num_key_value_heads
    if kind in ("lfm2", "lfm2_moe"):
        kv_heads = [0 if layer == "conv" else kv_heads for layer in config.layer_types]
    tensors = dict(converted_tensors(model, head_width))
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    tensors = {names.get_name(name, try_suffixes=(".weight", ".bias")): v for name, v in tensors.items()}
    if fused:
        fuse_tensors(tensors, config.num_hidden_layers)

    squared = kind == "bitnet" and config.hidden_act == "relu2"
    writer = gguf.GGUFWriter(path, "bitnet-b1.58" if squared else gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    down = tensors.get("blk.0.ffn_down.weight")
    writer.add_feed_forward_length(config.intermediate_size if down is None else down.shape[1])
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    if kind == "gpt2":
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_layer_norm_rms_eps(getattr(config, "norm_eps", None) or config.rms_norm_eps)
        add_rope(writer, model, head_width)
    add_particulars(writer, config)
    add_tokenizer(writer, folder, pre_tokenizer)
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_add_bos_token(add_bos)
    if config.eos_token_id is not None:
        writer.add_eos_token_id(config.eos_token_id)

    for name, values in tensors.items():
        is_matrix = values.ndim >= 2 and name.endswith(".weight")
        writer.add_tensor(name, np.ascontiguousarray(values, matrix_type if is_matrix else np.float32))
    finish_file(writer)
    return path
