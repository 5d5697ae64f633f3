"""rondo.LanguageModel and the C library give what the command gives, which other tests compare with transformers."""

import ctypes
import dataclasses
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rondo
import transformers
from c_library import OnText, Options, load_library
from encoder_models import save_random_bert, save_random_t5
from model_oracle import save_random_model

TEMPLATE = (
    "{{ tools | tojson if tools }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ m.name }}\n"
    "{% endfor %}{{ mood }}assistant:"
)
MESSAGES = [{"role": "user", "content": "the name"}]
TEXTS = ["the name of", "", "an object é"]
SAMPLED = {"max_tokens": 24, "top_k": 5, "seed": 3}
SAMPLED_OPTIONS = ("-n", 24, "--top-k", 5, "--seed", 3)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("llama", "wide", "t5", "bert", "ranker")}
    save_random_model(folders["llama"], "llama")
    (folders["llama"] / "chat_template.jinja").write_text(TEMPLATE)
    save_random_model(folders["wide"], "llama", head_dim=32)
    save_random_t5(folders["t5"], gated=True)
    save_random_bert(folders["bert"])
    save_random_bert(folders["ranker"], kind=transformers.AutoModelForSequenceClassification, num_labels=1)
    return folders


@pytest.fixture(scope="module")
def command(run_program):
    return lambda *args: json.loads(run_program("rondo", *args, "--json", "--device", "cpu").stdout)


def assert_same_answer(completion, expected):
    found = dataclasses.asdict(completion)
    assert found.pop("logprobs") == pytest.approx(expected["logprobs"], abs=1e-4)
    assert found == {key: expected[key] for key in found}


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_generate_and_stream(folders, command, name):
    model = rondo.LanguageModel(folders[name], "cpu")
    # An earlier, longer request leaves nothing behind.
    model.generate("an object is a block of code " * 4, max_tokens=40)
    expected = command("run", folders[name], "the name", "--raw", *SAMPLED_OPTIONS)
    assert_same_answer(model.generate("the name", **SAMPLED), expected)
    pieces = list(model.stream("the name", **SAMPLED))
    assert len(pieces) > 1
    assert "".join(pieces) == expected["text"]
    stop = expected["text"][8:11]
    assert model.generate("the name", stop=stop, **SAMPLED).text == expected["text"].partition(stop)[0]
    bound = model.generate("the name", grammar='root ::= " the name" [.]+', max_tokens=12)
    assert bound.text.rstrip(".") == " the name"

    stream = model.stream("the name", top_k=5, seed=3)
    assert next(stream) == pieces[0]
    stream.close()
    assert_same_answer(model.generate("the name", **SAMPLED), expected)


def test_autocast_changes_no_answer(folders):
    decoder, encoder = (rondo.LanguageModel(folders[name], "cpu") for name in ("llama", "bert"))
    with rondo.autocast("cpu", rondo.bfloat16):
        answer, embeddings = decoder.generate("the name", **SAMPLED), encoder.embed(TEXTS)
    assert answer == rondo.LanguageModel(folders["llama"], "cpu").generate("the name", **SAMPLED)
    np.testing.assert_array_equal(embeddings, rondo.LanguageModel(folders["bert"], "cpu").embed(TEXTS))


def test_chat(folders, command):
    model = rondo.LanguageModel(folders["llama"], "cpu", context=128, kv_cache=None)
    assert (model.context, str(model.device)) == (128, "cpu")
    expected = command("run", folders["llama"], "the name", *SAMPLED_OPTIONS)
    assert_same_answer(model.chat(MESSAGES, **SAMPLED), expected)
    assert "".join(model.stream(MESSAGES, **SAMPLED)) == expected["text"]

    result = model.chat(
        [MESSAGES[0] | {"name": "!"}], tools=[{"a": 1}], variables={"mood": "?"}, max_tokens=1
    )
    text = '[{"a": 1}]user: the name!\n?assistant:'
    assert result.prompt_tokens == command("run", folders["llama"], text, "--raw", "-n", 1)["prompt_tokens"]
    calling = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}
    assert (
        model.chat([calling], max_tokens=1).prompt_tokens
        == model.chat([calling | {"content": ""}], max_tokens=1).prompt_tokens
    )


def test_embed_and_score(folders, command):
    model = rondo.LanguageModel(folders["bert"], "cpu")
    expected = np.float32(command("embed", folders["bert"], *TEXTS)["embeddings"])
    np.testing.assert_array_equal(model.embed(iter(TEXTS)), expected, strict=True)
    np.testing.assert_allclose(model.embed(TEXTS[0]), expected[0], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(model.embed(TEXTS, normalize=True), axis=1), 1, atol=1e-6)
    assert model.embed([]).shape == (0, 64)
    assert model.embed(["a " * 300], truncate=True).shape == (1, 64)

    scores = rondo.LanguageModel(folders["ranker"], "cpu").score(("of", text) for text in TEXTS)
    expected = np.float32(command("embed", folders["ranker"], *TEXTS, "--query", "of")["scores"])
    np.testing.assert_array_equal(scores, expected, strict=True)


def test_a_quantised_cache_from_python_and_c(folders, command, bin_dir):
    asked = ("run", folders["wide"], "the name", "--raw", "-n", 24, "--temperature", 0)
    expected = command(*asked, "--kv-cache", "Q4_0")
    assert expected["logprobs"] != command(*asked)["logprobs"]
    model = rondo.LanguageModel(folders["wide"], "cpu", kv_cache="q4_0")
    assert_same_answer(model.generate("the name", max_tokens=24, temperature=0), expected)
    with pytest.raises(rondo.Error, match="T5 models cannot have a q8_0 KV cache"):
        rondo.LanguageModel(folders["t5"], "cpu", kv_cache="q8_0")
    with pytest.raises(rondo.Error, match=r"BERT models .* cannot have a q8_0 KV cache"):
        rondo.LanguageModel(folders["bert"], "cpu", kv_cache="q8_0")

    library = load_library(bin_dir)
    options = ctypes.byref(Options(device=b"cpu", kv_cache=b"turboquant"))
    assert not library.rondo_open_with(bytes(folders["llama"]), options)
    assert b"a turboquant KV cache needs a head width" in library.rondo_error()
    assert not library.rondo_open_with(bytes(folders["llama"]), ctypes.byref(Options(quantize=b"q9")))
    assert b"q8_0 or q4_0" in library.rondo_error()
    wide = library.rondo_open_with(bytes(folders["wide"]), options)
    assert wide
    library.rondo_close(wide)


def test_mistakes_raise(folders):
    def load(**options):
        return rondo.LanguageModel(folders["bert"], "cpu", **options)

    generator, encoder = (rondo.LanguageModel(folders[name], "cpu") for name in ("llama", "bert"))
    for call, kind, message in [
        (lambda: generator.embed("a"), rondo.Error, "need a BERT model"),
        (lambda: encoder.generate("a"), rondo.Error, "generates none"),
        (lambda: encoder.embed("a " * 300), rondo.Error, "limit is 200"),
        (lambda: generator.generate("a", top_n=1), TypeError, "unknown setting 'top_n'"),
        (lambda: list(generator.stream("a", top_p=2)), rondo.Error, "top-p is 2"),
        (lambda: list(generator.stream("a", tools=[{}])), TypeError, "list of messages"),
        (lambda: generator.chat("a"), TypeError, "list of messages"),
        (lambda: generator.chat([{"content": "a"}]), TypeError, "needs a role"),
        (lambda: generator.chat([{"role": "user", "text": "a"}]), TypeError, "needs content"),
        (lambda: generator.chat([{"role": "assistant", "content": None}]), TypeError, "needs content"),
        (lambda: generator.generate("a", seed=-1), ValueError, "seed must be from 0 to"),
        (lambda: generator.generate("a", seed=2**64), ValueError, "seed must be from 0 to"),
        (lambda: generator.generate("a", max_tokens=1.5), TypeError, "max_tokens must be an integer"),
        (lambda: generator.generate("a", temperature="1"), TypeError, "temperature must be a number"),
        (lambda: generator.generate("a", stop=[1]), TypeError, "stop must be a string"),
        (lambda: load(quantize="q6_k"), rondo.Error, "q8_0 or q4_0"),
        (lambda: load(quantize="q9"), rondo.Error, "'q9' .* q8_0 or q4_0"),
        (lambda: load(kv_cache=8), TypeError, "kv_cache must be a string"),
        (lambda: load(context="64"), TypeError, "context must be an integer"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_the_c_example(folders, command, bin_dir, tmp_path):
    root, lib = Path(__file__).parents[2], bin_dir.parent / "lib"
    program = tmp_path / "chat"
    flags = [
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Werror",
        f"-I{root}/include",
        f"-L{lib}",
        f"-Wl,-rpath,{lib}",
    ]
    subprocess.run(["cc", root / "examples" / "chat.c", *flags, "-lrondo_c", "-o", program], check=True)

    def run(model):
        return subprocess.run([program, model, "the name", "cpu"], capture_output=True, check=False)

    expected = command("run", folders["llama"], "the name", "-n", 200, "--temperature", 0)["text"]
    assert run(folders["llama"]).stdout.decode() == expected + "\n"
    assert b"generates none" in run(folders["bert"]).stderr
    assert b"config.json" in run(tmp_path).stderr


def test_the_c_library(folders, command, bin_dir):
    library = load_library(bin_dir)
    llama, bert, ranker = (
        library.rondo_open(bytes(folders[name]), b"cpu", 64) for name in ("llama", "bert", "ranker")
    )
    texts, count = (ctypes.c_char_p * 3)(*(text.encode() for text in TEXTS)), ctypes.c_size_t(3)

    rows = np.empty((3, library.rondo_width(bert)), np.float32)
    assert library.rondo_embed(bert, texts, count, 0, rows.ctypes) == 0
    np.testing.assert_array_equal(rows, np.float32(command("embed", folders["bert"], *TEXTS)["embeddings"]))
    scores = np.empty(3, np.float32)
    assert library.rondo_score(ranker, b"of", texts, count, 0, scores.ctypes) == 0
    expected = command("embed", folders["ranker"], *TEXTS, "--query", "of")["scores"]
    np.testing.assert_array_equal(scores, np.float32(expected))

    seen = []

    @OnText
    def stop_at_once(_piece, _size, _user):
        seen.append((library.rondo_width(bert), library.rondo_error()))
        return 1

    assert library.rondo_generate(llama, b"the name", None, stop_at_once, None) == 2
    assert seen == [(-1, b"a callback cannot call Rondo")]
    assert library.rondo_generate(llama, None, None, stop_at_once, None) == -1
    assert library.rondo_error() == b"the prompt is null"
    assert library.rondo_embed(None, texts, count, 0, rows.ctypes) == -1
    for model in (llama, bert, ranker, None):
        library.rondo_close(model)
