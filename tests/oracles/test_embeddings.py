"""`rondo embed` against transformers in f32, and against llama.cpp."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import gguf
import pytest
import torch
import transformers
from encoder_models import hub_folder, load_tokenizer, save_bert_gguf, save_random_bert
from huggingface_hub import hf_hub_download
from llama_cpp_tools import run_llama_cpp
from model_oracle import PROSE, large
from safetensors.torch import load_file, save_file
from tokenizers import models, pre_tokenizers

DEVICE = os.environ.get("RONDO_DEVICE") or "cpu"
# For values of about one. A GPU's activations are f16.
F32, F16 = 5e-5, 2e-2
TOLERANCE = F32 if DEVICE == "cpu" else F16
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CLASSIFIER = transformers.AutoModelForSequenceClassification


def excerpts(count, longest):
    rng = random.Random(0)
    starts = [rng.randrange(len(PROSE) - longest) for _ in range(count)]
    return [PROSE[start : start + int(longest ** rng.random())].strip() for start in starts]


# Enough for several batches, with rows of each length.
TEXTS = ["", "[a, b]", "Ünknown 語 [SEP] -x", *excerpts(120, 190)]
SENTENCES = ["The cat sat on the mat.", "Ein Naïve café 日本語 🙂", "", PROSE[:900], *excerpts(8, 200)]


@pytest.fixture(scope="module")
def embed(rondo):
    def embed(model, texts, *options, device=DEVICE):
        result = json.loads(
            rondo("embed", model, "--json", "--device", device, *options, "--", *texts).stdout
        )
        return torch.tensor(result["scores" if "--query" in options else "embeddings"])

    return embed


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    return folder, save_random_bert(folder)


def outputs(model, folder, texts, limit=None):
    """For each text, or pair of texts, alone."""
    tokenizer = load_tokenizer(folder)
    if limit:
        tokenizer.enable_truncation(limit)
    with torch.no_grad():
        return [
            model(torch.tensor([text.ids]), token_type_ids=torch.tensor([text.type_ids]))[0][0]
            for text in tokenizer.encode_batch(texts)
        ]


POOLINGS = {
    "cls_token": lambda x: x[0],
    "max_tokens": lambda x: x.amax(0),
    "mean_tokens": lambda x: x.mean(0),
    "mean_sqrt_len_tokens": lambda x: x.sum(0) / len(x) ** 0.5,
    "weightedmean_tokens": lambda x: torch.arange(1.0, len(x) + 1) @ x / sum(range(len(x) + 1)),
    "lasttoken": lambda x: x[-1],
}


def pooled(hidden, mode="mean_tokens"):
    return torch.stack([POOLINGS[mode](x) for x in hidden])


def unit(rows):
    return torch.nn.functional.normalize(rows)


def assert_close(actual, expected, tolerance=TOLERANCE):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def sentence_folder(source, folder, modules, **files):
    """`modules` gives the configuration of each by its type."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    listed = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, config) in enumerate(modules, 1):
        listed.append({"path": f"{number}_{kind}", "type": f"sentence_transformers.models.{kind}"})
        if config:
            (folder / f"{number}_{kind}").mkdir(exist_ok=True)
            files[f"{number}_{kind}/config"] = config
    for name, content in (files | {"modules": listed}).items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def test_a_plain_folder_gives_the_mean(embed, bert):
    folder, model = bert
    expected = pooled(outputs(model, folder, TEXTS))
    assert_close(embed(folder, TEXTS), expected)
    assert_close(embed(folder, TEXTS[5:6], "--normalize"), unit(expected[5:6]))


@pytest.mark.parametrize(("driver", "tolerance"), [("cpu", F32), ("vulkan", F16)])
def test_a_layer_is_seven_dispatches(rondo, find_device, bert, driver, tolerance):
    folder, model = bert
    texts = ["the name", "of an object is", "that block of code and the exception", "x" * 40, "y" * 30]
    result = rondo("embed", folder, *texts, "--json", "--plan", "--device", find_device(driver))
    expected = pooled(outputs(model, folder, texts))
    assert_close(torch.tensor(json.loads(result.stdout)["embeddings"]), expected, tolerance)
    # Two more embed and mask, and two pool.
    assert int(re.search(r"(\d+) dispatches", result.stderr)[1]) <= 7 * model.config.num_hidden_layers + 4


def test_old_names_and_the_heads_of_pretraining(embed, tmp_path):
    model = save_random_bert(tmp_path, kind=transformers.AutoModelForPreTraining, hidden_act="gelu_new")
    weights = tmp_path / "model.safetensors"
    renamed = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace(
            "LayerNorm.bias", "LayerNorm.beta"
        ): tensor.clone()
        for name, tensor in load_file(weights).items()
    }
    save_file(renamed | {"bert.embeddings.position_ids": torch.arange(200)}, weights)
    assert_close(embed(tmp_path, TEXTS[:9]), pooled(outputs(model.bert, tmp_path, TEXTS[:9])))


def test_every_pooling(embed, bert, tmp_path):
    source, model = bert
    hidden = outputs(model, source, TEXTS[:30])
    flags = {f"pooling_mode_{mode}": True for mode in reversed(POOLINGS)}
    folder = sentence_folder(source, tmp_path, [("Pooling", flags)])
    # The root's division leaves values, and so errors, up to ten times larger.
    assert_close(
        embed(folder, TEXTS[:30]), torch.cat([pooled(hidden, mode) for mode in POOLINGS], 1), 4 * TOLERANCE
    )

    folder = sentence_folder(source, tmp_path, [("Pooling", {"pooling_mode": "cls"}), ("Normalize", None)])
    assert_close(embed(folder, TEXTS[:30]), unit(pooled(hidden, "cls_token")))
    assert_close(embed(folder, TEXTS[:30], "--no-normalize"), pooled(hidden, "cls_token"))


def test_dense_modules_and_the_default_prompt(embed, bert, tmp_path):
    source, model = bert
    torch.manual_seed(0)
    first, second = torch.nn.Linear(64, 24), torch.nn.Linear(24, 5, bias=False)
    folder = sentence_folder(
        source,
        tmp_path,
        [
            ("Pooling", {"pooling_mode_mean_tokens": True}),
            ("Dense", {"out_features": 24, "activation_function": "torch.nn.modules.activation.Tanh"}),
            ("Normalize", None),
            ("Dense", {"out_features": 5, "bias": False, "activation_function": "torch.nn.Identity"}),
        ],
        config_sentence_transformers={"prompts": {"query": "name: "}, "default_prompt_name": "query"},
    )
    for name, layer in (("2_Dense", first), ("4_Dense", second)):
        save_file(layer.state_dict(prefix="linear."), folder / name / "model.safetensors")
    means = pooled(outputs(model, source, ["name: " + text for text in TEXTS[:9]]))
    assert_close(embed(folder, TEXTS[:9]), second(unit(first(means).tanh())).detach())


def test_a_long_text_is_refused_or_cut(rondo, embed, bert, tmp_path):
    source, model = bert
    modules = [("Pooling", {"pooling_mode": "mean"})]
    folder = sentence_folder(source, tmp_path, modules, sentence_bert_config={"max_seq_length": 20})
    texts = ["the " * 18, "the " * 19, PROSE[:150]]
    result = rondo("embed", folder, *texts, status=1)
    assert "text 2 has 21 tokens, but the model's limit is 20" in result.stderr
    assert not result.stdout
    assert_close(embed(folder, texts, "--truncate"), pooled(outputs(model, source, texts, 20)))
    assert_close(embed(folder, texts, "--context", 200), pooled(outputs(model, source, texts)))
    assert "from 3 to 200" in rondo("embed", folder, "a", "--context", 201, status=1).stderr


def test_lines_of_standard_input(rondo, embed, bert):
    lines = rondo("embed", bert[0], "--device", DEVICE, stdin="\ufeffthe name\r\n\nof\n").stdout.splitlines()
    rows = torch.tensor([[float(number) for number in line.split(" ")] for line in lines])
    assert torch.equal(rows, embed(bert[0], ["the name", "", "of"]))
    assert "standard input is empty" in rondo("embed", bert[0], status=1).stderr
    assert b"text 2 is not valid UTF-8" in rondo("embed", bert[0], stdin=b"a\n\xff", status=1).stderr


@pytest.mark.parametrize(("model_type", "labels"), [("bert", 1), ("xlm-roberta", 3)])
def test_cross_encoder(rondo, embed, tmp_path, model_type, labels):
    model = save_random_bert(tmp_path, model_type, CLASSIFIER, num_labels=labels)
    for query, limit in (("the name of", 198), (PROSE[:40], 31), (PROSE[:12], 30)):
        expected = torch.stack(outputs(model, tmp_path, [(query, text) for text in TEXTS[:20]], limit))
        scores = embed(tmp_path, TEXTS[:20], "--query", query, "--truncate", "--context", limit)
        assert_close(scores, expected.squeeze(1))
    assert "name a --query" in rondo("embed", tmp_path, "a", status=1).stderr


@pytest.mark.parametrize(
    ("pooling", "mode", "matrix_type", "tolerance"),
    [
        ("MEAN", "mean_tokens", "F32", TOLERANCE),
        ("CLS", "cls_token", "F16", 2e-3),
        ("LAST", "lasttoken", "Q8_0", 3e-2),
    ],
)
def test_gguf(embed, bert, tmp_path, pooling, mode, matrix_type, tolerance):
    folder, model = bert
    path = tmp_path / "m.gguf"
    save_bert_gguf(path, model, folder, gguf.PoolingType[pooling], gguf.GGMLQuantizationType[matrix_type])
    expected = unit(pooled(outputs(model, folder, TEXTS[:20]), mode))
    assert_close(embed(path, TEXTS[:20]), expected, max(tolerance, TOLERANCE))


def test_gguf_equals_llama_cpp(embed, llama_cpp, bert, tmp_path):
    path = save_bert_gguf(tmp_path / "m.gguf", bert[1], bert[0], gguf.PoolingType.MEAN)
    texts = [PROSE[:90], "the name"]
    options = ("-m", path, "-p", "\n".join(texts), "--embd-output-format", "array", "-dev", "none", "-t", 1)
    theirs = run_llama_cpp(llama_cpp, "llama-embedding", *options, with_stderr=False)
    # llama.cpp takes GELU's tanh form, from a table in f16.
    assert_close(embed(path, texts), torch.tensor(json.loads(theirs)), max(1e-3, TOLERANCE))


def test_a_file_from_llama_quantize(embed, llama_cpp, tmp_path):
    # It writes a table of one token type as a vector.
    model = save_random_bert(tmp_path, type_vocab_size=1)
    source = save_bert_gguf(tmp_path / "f32.gguf", model, tmp_path, gguf.PoolingType.MEAN)
    run_llama_cpp(llama_cpp, "llama-quantize", source, tmp_path / "q8_0.gguf", "q8_0", "1")
    expected = unit(pooled(outputs(model, tmp_path, TEXTS[:9])))
    assert_close(embed(tmp_path / "q8_0.gguf", TEXTS[:9]), expected, 3e-2)


def test_converted_minilm_runs_in_llama_cpp(rondo, embed, llama_cpp, tmp_path):
    folder, exact, small = hub_folder(MINILM), tmp_path / "f16.gguf", tmp_path / "q8_0.gguf"
    rondo("convert", folder, exact)
    expected = embed(folder, SENTENCES)
    assert_close(embed(exact, SENTENCES), expected, max(1e-3, TOLERANCE))
    rondo("convert", exact, small, "--quantize", "q8_0")
    options = ("-p", "\n".join(SENTENCES[:2]), "--embd-output-format", "array", "-dev", "none", "-t", 1)
    theirs = run_llama_cpp(llama_cpp, "llama-embedding", "-m", small, *options, with_stderr=False)
    assert torch.cosine_similarity(torch.tensor(json.loads(theirs)), expected[:2]).min() > 0.998


@pytest.mark.parametrize(("model_type", "labels"), [("bert", 1), ("xlm-roberta", 3)])
def test_converted_cross_encoder(rondo, embed, tmp_path, model_type, labels):
    model, file = save_random_bert(tmp_path, model_type, CLASSIFIER, num_labels=labels), tmp_path / "m.gguf"
    if model_type != "bert":
        assert "cannot describe the post-processor" in rondo("convert", tmp_path, file, status=1).stderr
        tokenizer = load_tokenizer(tmp_path)
        pieces = [tokenizer.id_to_token(id).replace("##", "▁") for id in range(model.config.vocab_size)]
        tokenizer.model = models.Unigram([(piece, -1 - id / 64) for id, piece in enumerate(pieces)], 0)
        tokenizer.normalizer, tokenizer.pre_tokenizer = None, pre_tokenizers.Metaspace()
        tokenizer.save(str(tmp_path / "tokenizer.json"))
    rondo("convert", tmp_path, file)
    texts = ["an object", "the block of code is Ü"]
    expected = torch.stack(outputs(model, tmp_path, [("the name of", text) for text in texts]))
    assert_close(embed(file, texts, "--query", "the name of"), expected.squeeze(1), max(5e-3, TOLERANCE))


def test_conversion_keeps_the_pooling_or_refuses(rondo, embed, bert, tmp_path):
    file = tmp_path / "m.gguf"
    folder = sentence_folder(bert[0], tmp_path, [("Pooling", {"pooling_mode": "cls"}), ("Normalize", None)])
    rondo("convert", folder, file)
    assert_close(embed(file, TEXTS[:9]), embed(folder, TEXTS[:9]), max(2e-3, TOLERANCE))
    sentence_folder(bert[0], tmp_path, [("Pooling", {"pooling_mode": "max"})])
    assert "pooling other than mean" in rondo("convert", folder, file, status=1).stderr


def test_a_gguf_classifier_without_its_pooler_is_refused(rondo, tmp_path):
    model = save_random_bert(tmp_path, kind=CLASSIFIER, num_labels=1)
    path = save_bert_gguf(tmp_path / "m.gguf", model, tmp_path, gguf.PoolingType.RANK)
    assert "needs the pooler cls.weight" in rondo("embed", path, "a", "--query", "b", status=1).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mpnet"}, "'mpnet'; these are: bert, roberta, xlm-roberta"),
        ({"hidden_act": "relu"}, "activation 'relu' is not supported"),
        ({"position_embedding_type": "relative_key"}, "'relative_key' are not supported"),
        ({"is_decoder": True}, "BERT as a decoder"),
        ({"num_attention_heads": 5}, "5 heads do not divide"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"intermediate_size": 32}, "has shape [96, 64], but the configuration implies [32, 64]"),
        ({"num_hidden_layers": 3}, "encoder.layer.2.attention.self.query.weight is missing"),
        ({"num_hidden_layers": 1}, "has no place"),
    ],
)
def test_bad_settings_are_named(rondo, bert, tmp_path, change, message):
    shutil.copytree(bert[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "config.json").write_text(
        json.dumps(json.loads((tmp_path / "config.json").read_bytes()) | change)
    )
    assert message in rondo("embed", tmp_path, "a", status=1).stderr


def test_other_mistakes_are_named(rondo, bert, tmp_path):
    assert "no cross-encoder" in rondo("embed", bert[0], "a", "--query", "b", status=1).stderr
    assert "rondo embed" in rondo("run", bert[0], "a", status=1).stderr
    for module, message in (
        (("LSTM", None), "module 'LSTM' is not supported"),
        (("Pooling", {"pooling_mode": "median"}), "mode 'median' is not supported"),
    ):
        assert message in rondo("embed", sentence_folder(bert[0], tmp_path, [module]), "a", status=1).stderr

    weights = {name: tensor.clone() for name, tensor in load_file(bert[0] / "model.safetensors").items()}
    weights["embeddings.LayerNorm.bias"][0] = torch.nan
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "modules.json").unlink()
    assert "NaN or infinite" in rondo("embed", tmp_path, "a", status=1).stderr


def test_minilm(rondo, embed):
    folder = hub_folder(MINILM)
    expected = unit(pooled(outputs(transformers.AutoModel.from_pretrained(folder), folder, SENTENCES)))
    assert_close(embed(MINILM, SENTENCES), expected, TOLERANCE / 10)
    assert torch.cosine_similarity(embed(folder, SENTENCES, "--quantize", "q8_0"), expected).min() > 0.998
    assert "limit is 256" in rondo("embed", folder, PROSE[:1500], status=1).stderr


def test_ms_marco(embed):
    folder = hub_folder("cross-encoder/ms-marco-MiniLM-L6-v2")
    query = "Where did the cat sit?"
    pairs = [(query, text) for text in SENTENCES]
    expected = torch.cat(outputs(CLASSIFIER.from_pretrained(folder), folder, pairs))
    assert_close(embed(folder, SENTENCES, "--query", query), expected)


@large
def test_bert_base(embed):
    # By name, since not every mirror lists a repository's files.
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        folder = Path(hf_hub_download("google-bert/bert-base-uncased", file)).parent
    expected = pooled(outputs(transformers.AutoModel.from_pretrained(folder), folder, SENTENCES))
    assert_close(embed(folder, SENTENCES), expected)
