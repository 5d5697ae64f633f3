"""Random BERT and T5 models as folders and as GGUF, and the real ones from the hub."""

import json
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download
from model_gguf import finish_file
from model_oracle import PROSE
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

LETTERS = sorted(set(PROSE.lower()) - {" "})
COMMON_WORDS = [
    "the",
    "of",
    "is",
    "in",
    "an",
    "to",
    "and",
    "object",
    "name",
    "block",
    "code",
    "exception",
    "that",
    "are",
]


def hub_folder(name):
    return Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))


def load_tokenizer(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def randomize(model):
    """Norms and biases are random too, and attention is selective, so that a wrong position shows."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "norm" in name.lower() and name.endswith("weight"):
                parameter.uniform_(0.5, 1.5)
            elif "relative_attention_bias" in name or "shared" in name:
                parameter.normal_()
            elif parameter.dim() == 2:
                # T5 does not scale its scores.
                parameter.normal_(
                    std=(0.4 if name.endswith(".q.weight") else 1.2) * parameter.shape[-1] ** -0.5
                )
            else:
                parameter.normal_(std=0.2)
    return model.eval()


def save_random_bert(folder, model_type="bert", kind=transformers.AutoModel, **settings):
    special = ["[UNK]", "[PAD]", "[CLS]", "[SEP]"]
    tokens = [*special, *LETTERS, *("##" + letter for letter in LETTERS), *COMMON_WORDS]
    tokenizer = Tokenizer(models.WordPiece({token: id for id, token in enumerate(tokens)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    framing = processors.BertProcessing if model_type == "bert" else processors.RobertaProcessing
    tokenizer.post_processor = framing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(special)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(tokens), max_position_embeddings=200, pad_token_id=1, **sizes | settings
    )
    model = randomize(kind.from_config(config))
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def save_random_t5(folder, gated=False):
    special = ["<pad>", "</s>", "<unk>"]
    pieces = [*special, "▁", *LETTERS, *("▁" + word for word in COMMON_WORDS)]
    tokenizer = Tokenizer(models.Unigram([(piece, -1 - id / 64) for id, piece in enumerate(pieces)], 2))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.add_special_tokens(special)
    config = transformers.T5Config(
        vocab_size=len(pieces),
        d_model=64,
        d_kv=16,
        d_ff=96,
        num_heads=3,
        num_layers=3 if gated else 2,
        num_decoder_layers=2,
        feed_forward_proj="gated-gelu" if gated else "relu",
        tie_word_embeddings=not gated,
        decoder_start_token_id=0,
    )
    model = transformers.T5ForConditionalGeneration(config)
    if gated:
        model.lm_head.weight = torch.nn.Parameter(torch.empty_like(model.shared.weight))
    randomize(model)
    with torch.no_grad():
        model.lm_head.weight[1] = 0  # So that </s> is never the likeliest.
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def write_tensors(writer, architecture, layers, tensors, matrix_type):
    names = gguf.get_tensor_name_map(architecture, layers)
    for name, tensor in tensors.items():
        values = tensor.detach().numpy()
        ours = names.get_name(name, try_suffixes=(".weight", ".bias"))
        small = values.ndim == 1 or any(table in ours for table in ("position_embd", "token_types", "rel_b"))
        kind = gguf.GGMLQuantizationType.F32 if small or values.shape[-1] % 32 else matrix_type
        writer.add_tensor(ours, gguf.quants.quantize(values.astype(np.float32), kind), raw_dtype=kind)
    finish_file(writer)
    return writer.path


def save_bert_gguf(path, model, folder, pooling, matrix_type=gguf.GGMLQuantizationType.F32):
    """As llama.cpp's converter writes it, which leaves out the pooler."""
    config = model.config
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_eps(config.layer_norm_eps)
    writer.add_causal_attention(False)
    writer.add_pooling_type(pooling)
    writer.add_token_type_count(config.type_vocab_size)

    tokenizer = load_tokenizer(folder)
    control = tokenizer.get_added_tokens_decoder()
    tokens = [tokenizer.id_to_token(id) for id in range(config.vocab_size)]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [t if id in control else t[2:] if t.startswith("##") else "▁" + t for id, t in enumerate(tokens)]
    )
    writer.add_token_types([3 if id in control else 1 for id in range(len(tokens))])
    writer.add_bos_token_id(tokens.index("[CLS]"))
    writer.add_sep_token_id(tokens.index("[SEP]"))
    writer.add_unk_token_id(tokens.index("[UNK]"))
    writer.add_mask_token_id(tokens.index("[UNK]"))
    tensors = {
        name.removeprefix("bert.").replace("classifier.", "classifier.out_proj."): tensor
        for name, tensor in model.state_dict().items()
        if "pooler" not in name
    }
    return write_tensors(writer, gguf.MODEL_ARCH.BERT, config.num_hidden_layers, tensors, matrix_type)


def save_t5_gguf(path, model, folder, matrix_type=gguf.GGMLQuantizationType.F32):
    config = model.config
    writer = gguf.GGUFWriter(path, "t5")
    writer.add_context_length(512)
    writer.add_block_count(config.num_layers)
    writer.add_decoder_block_count(config.num_decoder_layers)
    writer.add_embedding_length(config.d_model)
    writer.add_feed_forward_length(config.d_ff)
    writer.add_head_count(config.num_heads)
    writer.add_key_length(config.d_kv)
    writer.add_value_length(config.d_kv)
    writer.add_layer_norm_rms_eps(config.layer_norm_epsilon)
    writer.add_relative_attn_buckets_count(config.relative_attention_num_buckets)
    writer.add_decoder_start_token_id(config.decoder_start_token_id)

    pieces = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    writer.add_tokenizer_model("t5")
    writer.add_token_list([piece for piece, _ in pieces])
    writer.add_token_scores([score for _, score in pieces])
    writer.add_token_types([3, 3, 2] + [1] * (len(pieces) - 3))
    writer.add_add_space_prefix(True)
    # Each tied matrix comes once.
    tensors = dict(model.named_parameters())
    return write_tensors(writer, gguf.MODEL_ARCH.T5, config.num_layers, tensors, matrix_type)
