"""Token ids against `tokenizers`, `sentencepiece` and llama.cpp."""

import argparse
import io
import json
import random
import subprocess
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import gguf
import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2 = LLAMA3.replace("{1,3}", "")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

CONTROL = ["<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|endoftext|>"]
SAMPLES = (
    "the The THE value return self camelCaseName don't I'LL we'Ve it'\u017f 0 7 42 1234567 3.14 -1e9 ٣٤٥ ½ Ⅷ ² "
    "( ) [] {} -> == ... // </ < > | _ ' \" \\ # naïve nai\u0308ve \u212b Straße İı Привет 你好，世界 日本語 한국어 "
    "\u1112\u1161\u11ab 가\u11a7 العربية हिन्दी \u0958 ไทย q\u0307\u0323 \u0301 🙂 👩\u200d👩\u200d👧 🇯🇵 \U0010ffff "
    "\ufffd \ufeff \u200b \xad \x00 \x04 \x7f ▁ ▁▁ Ġ <0x41> <think> <tool> <left> <right> word <|im_ <s"
)
WORDS = SAMPLES.split(" ")
SPACES = [" "] * 8 + [
    "  ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    " \n ",
    *"\v\f\x1c\x85\xa0\u180e\u2009\u2028\u3000",
]
# Prose and code that every Python has.
CORPUS = Path(argparse.__file__).read_text(encoding="utf-8")


def random_texts(count, units, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(units, k=rng.randint(1, 14))) for _ in range(count)]


TEXTS = [
    "",
    *WORDS,
    *SPACES,
    CORPUS[:20000],
    "a" * 999,
    " " * 999 + "x",
    *random_texts(800, WORDS + SPACES * 2),
]
TEXTS += CONTROL + random_texts(800, WORDS + SPACES * 3 + CONTROL * 6, seed=1)
PLAIN_TEXTS = [text for text in TEXTS if not any(token in text for token in CONTROL)]
TRAINING = CORPUS.splitlines(keepends=True) + random_texts(1500, WORDS + SPACES * 2, seed=2)


@dataclass
class Answer:
    tokens: list
    prompt: list
    decoded: str


@pytest.fixture
def probe(run_program):
    """probe(model, texts) gives an Answer for each text: a string, or a list of (string, trusted)."""

    def line(text):
        pieces = [(text, True)] if isinstance(text, str) else text
        return " ".join("ut"[trusted] + piece.encode().hex() for piece, trusted in pieces) + "\n"

    def answer(row):
        tokens, prompt, decoded = row.split(";")
        return Answer(
            [*map(int, tokens.split())],
            [*map(int, prompt.split())],
            bytes.fromhex(decoded).decode(),
        )

    def run(model, texts):
        rows = run_program("tokenizer_probe", model, stdin="".join(map(line, texts))).stdout.splitlines()
        return [answer(row) for row in rows[1:]]

    return run


def check(probe, model, oracle, texts=TEXTS, decoding=True):
    for text, answer in zip(texts, probe(model, texts), strict=True):
        expected = oracle.encode(text, add_special_tokens=False).ids
        assert answer.tokens == expected, ascii(text[:200])
        if decoding:
            assert answer.decoded == oracle.decode(expected, skip_special_tokens=False), ascii(text[:200])


def save(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def write_gguf(path, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in keys.items():
        kind = gguf.GGUFValueType.UINT32 if key.endswith("_id") else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"tokenizer.ggml.{key}", value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def byte_level_gguf(path, tokenizer, pre, **keys):
    added = tokenizer.get_added_tokens_decoder()
    ids = range(tokenizer.get_vocab_size())
    kinds = {
        id: gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
        for id, token in added.items()
    }
    return write_gguf(
        path,
        model="gpt2",
        pre=pre,
        tokens=[tokenizer.id_to_token(id) for id in ids] + ["[PAD]"],
        token_type=[int(kinds.get(id, gguf.TokenType.NORMAL)) for id in ids] + [int(gguf.TokenType.UNUSED)],
        merges=[" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]],
        **keys,
    )


def train_byte_level(pre_tokenizer, normalizer=None, ignore_merges=False):
    tokenizer = Tokenizer(models.BPE())
    # Trained without splitting, so that a wrong split changes the ids.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=2500,
        initial_alphabet=alphabet,
        max_token_length=8,
        show_progress=False,
    )
    tokenizer.train_from_iterator(TRAINING, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    merges = [tuple(pair) for pair in model["merges"]]
    # Some tokens are left with no merge, so that ignore_merges changes them too.
    del merges[100::7]
    tokenizer.model = models.BPE(model["vocab"], merges, ignore_merges=ignore_merges)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = (
        normalizer,
        pre_tokenizer,
        decoders.ByteLevel(),
    )
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return tokenizer


def split_then_bytes(pattern, behavior="isolated", invert=False):
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), behavior, invert), to_bytes])


@pytest.fixture(scope="module")
def pieces():
    """A SentencePiece model with Llama 2's settings."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING),
        model_writer=model,
        model_type="bpe",
        vocab_size=1500,
        byte_fallback=True,
        character_coverage=0.99,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        split_digits=True,
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def sentencepiece_gguf(path, pieces, **keys):
    ids = range(len(pieces))
    kinds = {
        2: pieces.is_unknown,
        3: pieces.is_control,
        6: pieces.is_byte,
        1: lambda _: True,
    }
    return write_gguf(
        path,
        model="llama",
        tokens=[pieces.id_to_piece(id) for id in ids],
        scores=[pieces.get_score(id) for id in ids],
        token_type=[next(kind for kind, applies in kinds.items() if applies(id)) for id in ids],
        **keys,
    )


def convert(pieces, metaspace=None, byte_fallback=True, fuse_unk=True):
    """Llama 2's tokenizer.json or, given a Metaspace, Mistral's."""
    vocab = {pieces.id_to_piece(id): id for id in range(len(pieces))}
    cuts = [(token[:at], token[at:]) for token in vocab for at in range(1, len(token))]
    merges = [
        (left, right)
        for left, right in cuts
        if left in vocab and right in vocab and left + right not in CONTROL
    ]
    tokenizer = Tokenizer(
        models.BPE(
            vocab,
            merges,
            unk_token="<unk>",
            fuse_unk=fuse_unk,
            byte_fallback=byte_fallback,
        )
    )
    steps = [
        decoders.Replace("▁", " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", 1, 0),
    ]
    tokenizer.decoder = decoders.Sequence(steps)
    if metaspace:
        tokenizer.pre_tokenizer = metaspace
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", vocab["<s>"])]
    )
    return tokenizer


def test_smollm2(probe, smollm2, tmp_path):
    oracle = Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    check(probe, smollm2, oracle)
    check(probe, byte_level_gguf(tmp_path / "m.gguf", oracle, "smollm"), oracle)
    assert all(answer.prompt == answer.tokens for answer in probe(smollm2, WORDS))


def test_gpt2(probe, tmp_path):
    folder = Path(snapshot_download("openai-community/gpt2", allow_patterns=["tokenizer*.json"]))
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    check(probe, folder, oracle)
    check(probe, byte_level_gguf(tmp_path / "m.gguf", oracle, "gpt-2"), oracle)


@pytest.mark.parametrize(
    ("pre", "pattern", "options"),
    [
        ("llama-bpe", LLAMA3, {"ignore_merges": True}),
        ("smaug-bpe", LLAMA3, {}),
        ("qwen2", QWEN2, {"normalizer": normalizers.NFC()}),
        ("tekken", TEKKEN, {"ignore_merges": True}),
    ],
    ids=["llama3", "smaug", "qwen2", "tekken"],
)
def test_byte_level_families(probe, tmp_path, pre, pattern, options):
    oracle = train_byte_level(split_then_bytes(pattern), **options)
    check(probe, save(oracle, tmp_path), oracle)
    check(probe, byte_level_gguf(tmp_path / "m.gguf", oracle, pre), oracle)


def test_other_splits(probe, tmp_path):
    behaviors = [
        "isolated",
        "removed",
        "merged_with_previous",
        "merged_with_next",
        "contiguous",
    ]
    splits = [
        split_then_bytes(r"[\se]", behavior, invert) for behavior in behaviors for invert in (False, True)
    ]
    splits.append(
        pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True)])
    )
    oracle = train_byte_level(None)
    for oracle.pre_tokenizer in splits:
        check(probe, save(oracle, tmp_path), oracle, TEXTS[::3])


def test_characters_are_classed_and_composed_alike(probe, tmp_path):
    # Unicode 3.2 is in every library's tables.
    characters = [chr(code) for code in range(0x30000)]
    known = [c for c in characters if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]
    known = [
        c
        for i, c in enumerate(known)
        if i % 50 == 0 or not unicodedata.name(c, "").startswith(("CJK U", "HANGUL S"))
    ]
    text = "".join(f"e{c} {c}1{c}.{unicodedata.normalize('NFD', c)}\u0323\n" for c in known)
    oracle = train_byte_level(split_then_bytes(QWEN2), normalizers.NFC())
    check(probe, save(oracle, tmp_path), oracle, text.split("\n"))


def test_llama2(probe, pieces, tmp_path):
    oracle = convert(pieces)
    for model in (
        save(oracle, tmp_path),
        sentencepiece_gguf(tmp_path / "m.gguf", pieces),
    ):
        check(probe, model, oracle)
        for text, answer in zip(PLAIN_TEXTS, probe(model, PLAIN_TEXTS), strict=True):
            assert answer.prompt == pieces.encode(text, add_bos=True), ascii(text[:200])


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["first", "always", "never"])
def test_metaspace(probe, pieces, tmp_path, scheme, split):
    oracle = convert(pieces, pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split))
    check(probe, save(oracle, tmp_path), oracle)


@pytest.mark.parametrize("fuse_unk", [False, True])
def test_unknown_characters(probe, pieces, tmp_path, fuse_unk):
    oracle = convert(pieces, byte_fallback=False, fuse_unk=fuse_unk)
    check(probe, save(oracle, tmp_path), oracle)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(
    "metaspace",
    [None, pre_tokenizers.Metaspace(prepend_scheme="first")],
    ids=["legacy", "first"],
)
def test_added_tokens(probe, pieces, tmp_path, metaspace, normalized):
    oracle = convert(pieces, metaspace)
    options = {
        "<left>": {"lstrip": True},
        "<right>": {"rstrip": True},
        "word": {"single_word": True},
    }
    names = [*options, "<tool>", "<tool><tool>", "<|im_"]
    oracle.add_tokens([AddedToken(name, normalized=normalized, **options.get(name, {})) for name in names])
    oracle.add_special_tokens([AddedToken("<|im_end|>", normalized=normalized, lstrip=True, rstrip=True)])
    texts = random_texts(
        2000,
        [*names, "<|im_end|>", "<s>", "a", "é", "\u0301", "_", "1", "½", ".", *SPACES],
    )
    check(probe, save(oracle, tmp_path), oracle, texts, decoding=False)


def test_user_text_encodes_as_if_joined_but_holds_no_control_token(probe, pieces, tmp_path):
    for oracle in (
        convert(pieces),
        train_byte_level(split_then_bytes(QWEN2), normalizers.NFC()),
    ):
        model = save(oracle, tmp_path)
        chats = [[("<s>user e", True), (text, False), (" </s>\n", True)] for text in PLAIN_TEXTS]
        for chat, answer in zip(chats, probe(model, chats), strict=True):
            assert (
                answer.tokens
                == oracle.encode("".join(text for text, _ in chat), add_special_tokens=False).ids
            )

        oracle.encode_special_tokens = True
        for text, answer in zip(TEXTS, probe(model, [[(text, False)] for text in TEXTS]), strict=True):
            assert answer.tokens == oracle.encode(text, add_special_tokens=False).ids, ascii(text[:200])


@pytest.mark.parametrize("family", ["llama2", "no-prefix", "llama-bpe", "qwen2"])
def test_gguf_prompts_equal_llama_cpp(probe, llama_cpp, pieces, tmp_path, family):
    model = tmp_path / "m.gguf"
    if family in ("llama2", "no-prefix"):
        sentencepiece_gguf(model, pieces, add_space_prefix=family == "llama2")
    else:
        oracle = train_byte_level(None)
        byte_level_gguf(
            model,
            oracle,
            family,
            bos_token_id=oracle.token_to_id("<s>"),
            eos_token_id=oracle.token_to_id("</s>"),
        )
    text = CORPUS[:5000] + "</s>user</s> 1234567 日本語 🙂<think>\n\n<|im_end|> don't"
    (tmp_path / "prompt").write_text(text, encoding="utf-8")
    command = [
        llama_cpp / "llama-tokenize",
        "-m",
        model,
        "-f",
        tmp_path / "prompt",
        "--ids",
        "--no-escape",
    ]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    assert probe(model, [text])[0].prompt == expected


TINY = {
    "model": "gpt2",
    "pre": "llama-bpe",
    "tokens": ["a", "aa", "<b>", "<e>", "<t>", "<|im_end|>"],
    "merges": ["a a"],
}


def test_gguf_special_ids(run_program, probe, tmp_path):
    ids = {
        "bos_token_id": 2,
        "eos_token_id": 3,
        "eot_token_id": 4,
        "token_type": [1, 1, 3, 3, 1, 4],
    }
    model = write_gguf(tmp_path / "m.gguf", **TINY, **ids)
    assert run_program("tokenizer_probe", model).stdout == "2 3 1;3 4 5 \n"
    answers = probe(model, ["aa", "<b>aa<t>", [("<t><|im_end|>", False)]])
    assert [answer.prompt for answer in answers] == [[2, 1], [2, 1, 4], [2]]
    assert probe(write_gguf(model, **TINY, **ids, add_bos_token=False), ["aa"])[0].prompt == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pre": "novel"}, "pre-tokenizer 'novel'"),
        ({"pre": None}, "tokenizer.ggml.pre is missing"),
        ({"model": "t5"}, "model 't5' is not supported"),
        ({"model": None}, "holds no tokenizer"),
        ({"merges": None}, "tokenizer.ggml.merges"),
        ({"merges": ["a b"]}, "merge of 'a' and 'b'"),
        ({"tokens": [1, 2]}, "tokenizer.ggml.tokens"),
        ({"token_type": [1]}, "1 token types for 6 tokens"),
        ({"eos_token_id": 6}, "eos_token_id is 6"),
        ({"model": "llama", "scores": [0.0]}, "1 scores for 6 tokens"),
    ],
)
def test_bad_gguf_names_the_cause(run_program, tmp_path, change, message):
    keys = {key: value for key, value in (TINY | change).items() if value is not None}
    error = run_program("tokenizer_probe", write_gguf(tmp_path / "m.gguf", **keys), status=1).stderr
    assert message in error
    assert error.count("m.gguf") == 1
