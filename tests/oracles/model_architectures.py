"""A tiny model of each architecture, as a type and settings for `save_random_model`."""

import torch

YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 128}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "partial_rotary_factor": 0.75,
    "short_factor": [1, 1.1, 1.2, 1.3, 1.4, 1.5],
    "long_factor": [1.5, 2, 3, 5, 8, 13],
}
GEMMA_ROPES = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
LFM2 = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"], "rms_norm_eps": None}
GPT_OSS = {
    "head_dim": 32,
    "intermediate_size": 64,
    "num_local_experts": 8,
    "num_experts_per_tok": 3,
    "sliding_window": 20,
}
MULTIPLIERS = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.15,
    "residual_multiplier": 0.4,
    "logits_scaling": 0.7,
}

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

# Llama, and those that differ from it in a setting.
LLAMAS = {
    "llama": ("llama", {}),
    "llama-biased": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    "llama3": ("llama", {"rope_parameters": LLAMA3}),
    "mistral": ("mistral", {"sliding_window": 256, "dtype": torch.float16}),
    "qwen2": ("qwen2", {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}),
    "qwen3": ("qwen3", {"head_dim": 32, "dtype": torch.bfloat16}),
}

# The others.
ARCHITECTURES = {
    "linear-rope": ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0}}),
    # transformers and llama.cpp ignore `attn_factor`, which some real files have.
    "yarn": ("qwen2", {"rope_parameters": YARN | {"attn_factor": 0.8}}),
    "mistral-window": ("mistral", {"sliding_window": 40}),
    "granite": ("granite", MULTIPLIERS),
    "gemma3": (
        "gemma3_text",
        {
            "num_hidden_layers": 6,
            "head_dim": 32,
            "query_pre_attn_scalar": 32,
            "sliding_window": 20,
            "final_logit_softcapping": 5.0,
            "rope_parameters": GEMMA_ROPES,
        },
    ),
    "phi3": ("phi3", {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 16}),
    "phi3-window": ("phi3", {"sliding_window": 40}),
    "gpt2": ("gpt2", {"num_key_value_heads": None, "intermediate_size": None, "rms_norm_eps": None}),
    "bitnet": ("bitnet", {"hidden_act": "silu", "tie_word_embeddings": True}),
    "bitnet-relu2": ("bitnet", {"tie_word_embeddings": True}),
    "lfm2": ("lfm2", LFM2 | {"block_multiple_of": 32}),
    "lfm2moe": ("lfm2_moe", LFM2 | EXPERTS | {"num_dense_layers": 1, "tie_word_embeddings": True}),
    "qwen3moe": ("qwen3_moe", EXPERTS | {"head_dim": 32, "norm_topk_prob": True}),
    "gpt-oss": ("gpt_oss", GPT_OSS | {"rope_parameters": YARN | {"truncate": False}}),
    # The only form of YaRN that llama.cpp 9222 has.
    "gpt-oss-rounded": ("gpt_oss", GPT_OSS | {"rope_parameters": YARN | {"truncate": True}}),
    "qwen35": (
        "qwen3_5_text",
        {
            "num_hidden_layers": 3,
            "layer_types": ["linear_attention", "full_attention", "linear_attention"],
            "head_dim": 32,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 6,
            "linear_key_head_dim": 16,
            "linear_value_head_dim": 16,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "partial_rotary_factor": 0.25,
                "mrope_section": [2, 1, 1],
            },
        },
    ),
}
