"""The `rondo` program as its users meet it: arguments, streams, exit statuses and the chat."""

import json
import os
import re
import subprocess
import termios

import pytest
from terminal import Terminal

QUESTION = "What is the capital of France?"
GREEDY = ("--device", "cpu", "--temperature", "0")
TEXT = "The river rises in the hills, and runs south to the sea.\nBoats carry grain along it.\n" * 8


def one_error(result):
    """The message of a failed command, which must be its only one."""
    lines = [line for line in result.stderr.splitlines() if not line.startswith("Device: ")]
    assert result.stdout == ""
    assert len(lines) == 1
    assert lines[0].startswith("rondo: ")
    return lines[0]


@pytest.fixture(scope="module")
def tokenizer(smollm2):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(smollm2)


@pytest.fixture(scope="module")
def ask(rondo, smollm2):
    return lambda *args, **options: json.loads(
        rondo("run", smollm2, *GREEDY, "--json", *args, **options).stdout
    )


@pytest.fixture(scope="module")
def answer(ask):
    return ask(QUESTION, "-n", 40)


@pytest.fixture
def model_copy(smollm2, tmp_path):
    """Links to the model's files, to be replaced one by one."""
    for file in smollm2.iterdir():
        (tmp_path / file.name).symlink_to(file)
    return tmp_path


def replace_file(path, contents):
    path.unlink()
    path.write_bytes(contents)


def set_template(folder, template):
    path = folder / "tokenizer_config.json"
    replace_file(
        path,
        json.dumps({**json.loads(path.read_bytes()), "chat_template": template}).encode(),
    )


def chat_ids(tokenizer, *turns):
    messages = [{"role": role, "content": content} for role, content in turns]
    return tokenizer.encode(
        tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    )


def test_version_and_help(rondo):
    assert re.fullmatch(r"rondo \d+\.\d+\.\d+\n", rondo("--version").stdout)
    for command in ["run", "tokenize", "embed", "perplexity", "inspect", "bench", "devices"]:
        assert command in rondo("--help").stdout
        assert "--json" in rondo(command, "--help").stdout
    assert "Usage:" in rondo(status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("walk m", "got 'walk'"),
        ("kernels", "expected one of export"),
        ("completion tcsh", "bash, zsh, fish; got 'tcsh'"),
        ("run", "MODEL"),
        ("run m one two three", "'two', 'three'"),
        ("run m -- one two", "expect 'two' (see `rondo run --help`)"),
        ("run m --colour", "--colour"),
        ("run m -n", "--max-tokens"),
        ("run m -n many", "many"),
        ("run m -n 99999999999999999999", "--max-tokens"),
        ("run m --seed -1", "--seed"),
        ("run m --temperature -1", "temperature"),
        ("run m --temperature nan", "temperature"),
        ("run m --top-p 1.5", "top-p"),
        ("run m --threads 0", "--threads"),
        ("run m --context 0", "--context"),
        ("run m --quantize q3", "q8_0 or q4_0"),
        ("run m --raw --system s", "--raw"),
        ("perplexity m", "FILE"),
        ("bench m -p 1,x", "'x'"),
        ("bench m -p 0 -n 0", "nothing to measure"),
        ("bench m -r 0", "--repetitions"),
    ],
)
def test_bad_usage(rondo, arguments, cause):
    assert cause in one_error(rondo(*arguments.split(), status=2))


@pytest.mark.parametrize(
    "command",
    [["run", "hi"], ["tokenize", "hi"], ["inspect"], ["bench"]],
    ids=lambda c: c[0],
)
@pytest.mark.parametrize("contents", [None, b"", b"<html>Not found</html>", b"GGUF\x03\0\0\0\x01"])
def test_bad_model_file(rondo, tmp_path, command, contents):
    path = tmp_path / "model.gguf"
    if contents is not None:
        path.write_bytes(contents)
    assert str(path) in one_error(rondo(command[0], path, *command[1:], status=1))


def test_half_downloaded_weights(rondo, model_copy):
    with (model_copy / "model.safetensors").open("rb") as file:
        replace_file(model_copy / "model.safetensors", file.read(1_000_000))
    message = one_error(rondo("run", model_copy, "hi", status=1))
    assert "model.safetensors" in message
    assert "1000000" in message.replace(",", "")


def test_device_option_overrides_the_environment(rondo, smollm2):
    env = {"RONDO_DEVICE": "abacus"}
    assert "abacus" in one_error(rondo("run", smollm2, "hi", env=env, status=1))
    assert "(cpu)" in rondo("run", smollm2, "hi", "-n", 1, "--device", "cpu", "--threads", 1, env=env).stderr


def test_devices(rondo):
    (cpu,) = [
        device for device in json.loads(rondo("devices", "--json").stdout)["devices"] if device["id"] == "cpu"
    ]
    assert (cpu["kind"], cpu["problem"]) == ("cpu", None)
    assert cpu["name"] in rondo("devices").stdout


def test_run_answers(answer, tokenizer):
    assert "Paris" in answer["text"]
    assert answer["finish_reason"] == "stop"
    assert answer["prompt_tokens"] == chat_ids(tokenizer, ("user", QUESTION))
    assert tokenizer.decode(answer["tokens"]) == answer["text"]
    assert len(answer["logprobs"]) == len(answer["tokens"])


def test_piped_prompt_streams_the_same_answer(rondo, smollm2, answer):
    result = rondo("run", smollm2, *GREEDY, "-n", 40, stdin=f"\ufeff{QUESTION}\r\n")
    assert result.stdout == answer["text"] + "\n"
    assert f"prompt: {len(answer['prompt_tokens'])} tokens" in result.stderr
    assert "\r" not in result.stderr


def test_stop_strings(ask, answer):
    stopped = ask("--stop", "[never,this]", "--stop", "of Fr", QUESTION)
    assert (stopped["text"], stopped["finish_reason"]) == (
        answer["text"].split("of Fr")[0],
        "stop",
    )
    assert ask("--stop", "[of,is]", QUESTION, "-n", 40)["text"] == answer["text"]


def test_system_prompt_and_token_limit(ask, tokenizer):
    result = ask("--system", "Be brief.", "-n", 2, "--", "-5 plus 3?")
    assert result["prompt_tokens"] == chat_ids(tokenizer, ("system", "Be brief."), ("user", "-5 plus 3?"))
    assert (len(result["tokens"]), result["finish_reason"]) == (2, "length")


def test_control_tokens_count_only_in_raw_prompts(ask, answer, tokenizer):
    end = tokenizer.convert_tokens_to_ids("<|im_end|>")
    assert ask("a<|im_end|>", "-n", 1)["prompt_tokens"].count(end) == answer["prompt_tokens"].count(end)
    assert ask("--raw", "-n", 1, stdin="a<|im_end|>\n")["prompt_tokens"] == tokenizer.encode("a<|im_end|>\n")


def test_seed_repeats_an_answer(rondo, smollm2):
    options = (
        "--device",
        "cpu",
        "--raw",
        "-n",
        12,
        "--temperature",
        1.5,
        "--quantize",
        "Q8_0",
    )
    first, again, other = (
        rondo("run", smollm2, "Once", *options, "--seed", seed).stdout for seed in (1, 1, 2)
    )
    assert first == again != other


def test_overlong_prompt_gives_both_counts(rondo, smollm2, tokenizer):
    message = one_error(rondo("run", smollm2, *GREEDY, "--raw", "--context", 64, TEXT, status=1))
    assert {"64", str(len(tokenizer.encode(TEXT)))} <= set(re.findall(r"\d+", message))


def test_full_context_is_reported(rondo, smollm2):
    assert (
        "context of 16 tokens" in rondo("run", smollm2, *GREEDY, "--raw", "--context", 16, "1, 2, 3,").stderr
    )


def test_bad_prompts(rondo, smollm2):
    assert "empty" in one_error(rondo("run", smollm2, status=1))
    assert b"UTF-8" in rondo("run", smollm2, stdin=b"caf\xe9", status=1).stderr
    assert "64 MiB" in one_error(rondo("run", smollm2, stdin="x" * (65 << 20), status=1))


def test_model_without_a_template(rondo, model_copy, tokenizer):
    set_template(model_copy, None)
    result = rondo("run", model_copy, *GREEDY, "-n", 1, "--json", "Once")
    assert json.loads(result.stdout)["prompt_tokens"] == tokenizer.encode("Once")
    assert "no chat template" in result.stderr
    assert "--system" in one_error(rondo("run", model_copy, *GREEDY, "--system", "s", "Once", status=1))


def test_broken_template(rondo, model_copy):
    set_template(model_copy, "\n{% for %}")
    assert "chat template, line 2" in one_error(rondo("run", model_copy, *GREEDY, "hi", status=1))


@pytest.mark.parametrize("command", [["tokenize", "hi"], ["run", "hi", *GREEDY]], ids=lambda c: c[0])
def test_unwritable_output(bin_dir, smollm2, command):
    def run(stdout):
        arguments = [bin_dir / "rondo", command[0], smollm2, *command[1:]]
        return subprocess.run(
            arguments,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=300,
            check=False,
        )

    with open("/dev/full", "wb") as full:
        result = run(full)
    assert result.returncode == 1
    assert result.stderr.endswith("rondo: cannot write to standard output: No space left on device\n")

    reader, writer = os.pipe()
    os.close(reader)
    result = run(writer)
    os.close(writer)
    assert result.returncode == 0
    assert "rondo:" not in result.stderr


def test_tokenize_needs_no_weights(rondo, model_copy, tokenizer):
    (model_copy / "model.safetensors").unlink()
    text = " Grüße\r\n<|im_end|> 你好\n"
    assert json.loads(rondo("tokenize", model_copy, "--json", stdin=text).stdout) == {
        "tokens": tokenizer.encode(text)
    }
    assert rondo("tokenize", model_copy, text).stdout.split() == [
        str(token) for token in tokenizer.encode(text)
    ]
    assert json.loads(rondo("tokenize", model_copy, "", "--json", stdin="unread").stdout) == {"tokens": []}


def test_perplexity(rondo, smollm2, tmp_path):
    path = tmp_path / "text.txt"

    def measure(contents, **options):
        path.write_bytes(contents)
        return rondo(
            "perplexity",
            smollm2,
            path,
            "--device",
            "cpu",
            "--context",
            64,
            "--json",
            **options,
        )

    result = json.loads(measure(TEXT.encode()).stdout)
    assert result["perplexity"] > 1
    assert result["tokens"] == result["chunks"] * 31
    assert json.loads(measure(TEXT.replace("\n", "\r\n").encode("utf-8-sig")).stdout) == result
    assert "64" in one_error(measure(b"Too short.", status=1))
    assert str(path) in one_error(measure(b"caf\xe9", status=1))
    assert "missing.txt" in one_error(rondo("perplexity", smollm2, tmp_path / "missing.txt", status=1))


def test_inspect(rondo, smollm2):
    from safetensors import safe_open

    model = json.loads(rondo("inspect", smollm2, "--json").stdout)
    with safe_open(smollm2 / "model.safetensors", "np") as file:
        names = file.keys()
        shapes = {name: file.get_slice(name).get_shape() for name in names}
    assert model["architecture"] == "llama"
    assert {tensor["name"]: tensor["shape"] for tensor in model["tensors"]} == shapes
    listing = rondo("inspect", smollm2).stdout
    assert listing.index("layers.2.") < listing.index("layers.10.")

    planned = json.loads(rondo("inspect", smollm2, "--plan", "--device", "cpu", "--json").stdout)
    assert planned["dispatches"] > model["layers"]
    assert planned["plan"] in rondo("inspect", smollm2, "--plan", "--device", "cpu").stdout


def test_bench_needs_no_tokenizer(rondo, model_copy):
    for path in model_copy.glob("*token*"):
        path.unlink()
    command = ("bench", model_copy, "--device", "cpu", "-r", 1, "--profile", "-n", 2)
    result = json.loads(rondo(*command, "-p", "4,8", "-d", 0, "-d", 16, "--json").stdout)
    runs = [(run["prefill_tokens"], run["decode_tokens"], run["depth"]) for run in result["runs"]]
    assert runs == [(4, 2, 0), (8, 0, 0), (4, 2, 16), (8, 0, 16)]
    assert result["runs"][0].items() <= result.items()
    assert result["runs"][1]["decode"] is None
    assert (
        min(
            result["prefill"],
            result["decode"],
            result["bytes_per_token"],
            *result["memory"].values(),
        )
        > 0
    )
    assert result["profile"]["decode"][0]["label"] in rondo(*command, "-p", 0).stdout


@pytest.fixture
def chat(bin_dir, smollm2):
    terminals = []

    def start(*options, model=smollm2):
        terminals.append(Terminal([bin_dir / "rondo", "run", model, *GREEDY, *map(str, options)]))
        terminals[-1].prompt()
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.close()


def test_chat_keeps_earlier_turns(chat, answer, tokenizer):
    terminal = chat("--json", "-n", 40, "--context", 160)
    first = terminal.ask(QUESTION)
    assert first["text"] == answer["text"]

    terminal.type("word " * 200 + "\r")
    assert "160" in terminal.prompt().partition("rondo: ")[2]

    second = terminal.ask("And of Italy?")
    turns = [
        ("user", QUESTION),
        ("assistant", first["text"]),
        ("user", "And of Italy?"),
    ]
    assert second["prompt_tokens"] == chat_ids(tokenizer, *turns)
    assert second["cached_tokens"] >= len(first["prompt_tokens"]) + len(first["tokens"]) - 1

    terminal.type("/clear\r")
    terminal.prompt()
    assert terminal.ask(QUESTION)["prompt_tokens"] == first["prompt_tokens"]
    terminal.type("/exit\r")
    assert terminal.process.wait(60) == 0


def test_chat_line_editing(chat, tokenizer):
    terminal = chat("--json", "--raw", "-n", 1)
    for keys, message in [
        ("örld 你好x\x7f\x01w", "wörld 你好"),
        ("\x1b[A!", "wörld 你好!"),
        ("see \x1b[200~one\r\ttwo\x1b[201~.", "see one\n\ttwo."),
        ("first\\\rsecond", "first\nsecond"),
    ]:
        assert tokenizer.decode(terminal.ask(keys)["prompt_tokens"]) == message


def test_ctrl_c_stops_the_answer_but_not_the_chat(chat):
    terminal = chat("--raw")
    terminal.type("1, 2, 3, 4, 5, 6,\r")
    terminal.until("8, 9")
    terminal.type("\x03")
    assert "interrupted" in terminal.prompt()

    # Now and then, the key arrives between the editor's echo and its next read.
    for _ in range(200):
        terminal.type("never sent")
        terminal.until("sent")
        terminal.type("\x03")
        assert "answer:" not in terminal.prompt()

    terminal.type("1, 2, 3, 4, 5, 6,\r")
    terminal.until("8, 9")
    terminal.type("\x03")
    terminal.prompt()
    terminal.type("\x04")
    assert terminal.process.wait(60) == 0
    assert termios.tcgetattr(terminal.screen)[3] & termios.ECHO


def test_a_model_cannot_control_the_terminal(chat, model_copy):
    set_template(model_copy, r"{{ raise_exception('\x1b[2J\x9b') }}")
    terminal = chat(model=model_copy)
    terminal.type("hi\r")
    assert "^[[2JM-^[" in terminal.prompt()
