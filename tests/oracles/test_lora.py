"""Adapters and `rondo finetune`, on random models, against peft."""

import copy
import ctypes
import dataclasses
import json
import re
import shutil
import signal
import subprocess

import gguf
import peft
import pytest
import torch
import transformers
from c_library import Options, appending_to, load_library
from llama_cpp_tools import llama_cpp_perplexity
from model_architectures import ARCHITECTURES
from model_gguf import finish_file, interleave_halves
from model_oracle import (
    CPU,
    GREEDY,
    PROMPT,
    PROSE,
    answer,
    assert_matches,
    load_reference,
    perplexity,
    save_random_model,
)
from rondo import LanguageModel
from safetensors.torch import load_file, save_file
from saved_models import model_saver, save_adapter

MODELS = ARCHITECTURES | {"llama": ("llama", {}), "qwen3": ("qwen3", {"head_dim": 32})}
Q_PROJ = "base_model.model.model.layers.0.self_attn.q_proj"
TRAINED = [
    "llama",
    "qwen3",
    "granite",
    "gemma3",
    "phi3",
    "gpt2",
    "bitnet-relu2",
    "lfm2moe",
    "gpt-oss",
    "qwen35",
]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)
TEXTS = [{"text": PROSE[start:end]} for start, end in [(0, 90), (100, 130), (200, 270)]]


@pytest.fixture(scope="module", autouse=True)
def one_torch_thread():
    """On models this small, more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """In these models, token 0 ends a text."""
    return model_saver(tmp_path_factory, MODELS)


@pytest.fixture(scope="module")
def chat_model(saved, tmp_path_factory):
    folder = shutil.copytree(saved("llama")[0], tmp_path_factory.mktemp("chat") / "model")
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<s>", "chat_template": TEMPLATE}))
    return folder


def save_gguf_adapter(path, folder, architecture="llama"):
    """As llama.cpp converts an adapter for the model `llama`."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 6)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    for name, tensor in load_file(folder / "adapter_model.safetensors").items():
        module, side = re.fullmatch(r"base_model\.model\.(.*)\.lora_(.)\.weight", name).groups()
        values = tensor.numpy()
        if side == "B" and module.endswith(("q_proj", "k_proj")):
            values = interleave_halves(values, 16)
        writer.add_tensor(f"{names.get_name(module)}.weight.lora_{side.lower()}", values)
    finish_file(writer)
    return path


def check(rondo, model, adapter, reference, *options):
    result = answer(rondo, model, PROMPT, "--raw", "-n", 16, "--lora", adapter, *GREEDY, *(options or CPU))
    assert_matches(reference, result, 16)


def refusal(rondo, model, adapter):
    return rondo("run", model, "Hello", "--lora", adapter, *CPU, status=1).stderr


@pytest.mark.parametrize(
    "name", ["llama", "granite", "qwen3", "phi3", "gpt2", "gemma3", "bitnet", "lfm2", "qwen35"]
)
def test_peft_adapter_matches_over_both_kinds_of_file(rondo, saved, tmp_path, name):
    folder, file, reference = saved(name)
    adapted = save_adapter(tmp_path, reference)
    check(rondo, folder, tmp_path, adapted)
    check(rondo, file, tmp_path / "adapter_model.safetensors", adapted)


# With the second rank, the query and the key no longer share their first product.
@pytest.mark.filterwarnings("ignore:The following alpha_pattern keys did not match")
@pytest.mark.parametrize(("use_rslora", "key_rank"), [(True, 1), (False, 95)])
def test_patterns_choose_ranks_and_scales(rondo, saved, tmp_path, use_rslora, key_rank):
    _, file, reference = saved("llama")
    adapted = save_adapter(
        tmp_path,
        reference,
        target_modules=["q_proj", "k_proj", "down_proj", "lm_head"],
        rank_pattern={"k_proj": key_rank, r"^model\.layers\.1\.mlp\.down_proj": 19},
        alpha_pattern={r"layers\.0\..*q_proj": 1.5, "proj": 100},
        use_rslora=use_rslora,
    )
    check(rondo, file, tmp_path, adapted)


def test_adapter_adds_few_dispatches(rondo, saved, tmp_path):
    folder, _, reference = saved("llama")
    save_adapter(tmp_path, reference)

    def dispatches(*options):
        plan = rondo("inspect", folder, "--plan", *CPU, *options).stdout
        return int(re.search(r"(\d+) dispatches", plan)[1])

    assert 0 < dispatches("--lora", tmp_path) - dispatches() <= 5 * reference.config.num_hidden_layers


def test_gguf_adapter_matches_peft(rondo, saved, tmp_path):
    folder, file, reference = saved("llama")
    adapted = save_adapter(tmp_path, reference)
    adapter = save_gguf_adapter(tmp_path / "adapter.gguf", tmp_path)
    check(rondo, folder, adapter, adapted)
    check(rondo, file, adapter, adapted)
    assert "is no adapter" in refusal(rondo, folder, file)
    other = save_gguf_adapter(tmp_path / "other.gguf", tmp_path, "qwen2")
    assert "for a qwen2 model, but this one is llama" in refusal(rondo, file, other)


def test_gguf_adapter_matches_llama_cpp(rondo, llama_cpp, saved, tmp_path):
    _, file, reference = saved("llama")
    save_adapter(tmp_path, reference)
    adapter = save_gguf_adapter(tmp_path / "adapter.gguf", tmp_path)
    text = tmp_path / "text"
    text.write_text(PROSE[:600])
    theirs = llama_cpp_perplexity(llama_cpp, file, text, 64, "--lora", adapter)
    ours = perplexity(rondo, file, text, "--lora", adapter, "--context", 64, *CPU)
    assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("use_dora", True),
        ("modules_to_save", ["lm_head"]),
        ("bias", "all"),
        ("init_lora_weights", "pissa"),
        ("alora_invocation_tokens", [1]),
        ("some_later_variant", {"size": 1}),
        ("peft_type", "IA3"),
        ("lora_alpha", "8"),
        ("rank_pattern", {"(": 4}),
    ],
)
def test_other_settings_are_refused_by_name(rondo, saved, tmp_path, key, value):
    folder, _, reference = saved("llama")
    save_adapter(tmp_path, reference)
    config = tmp_path / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {key: value}))
    assert f"adapter_config.json: {key}" in refusal(rondo, folder, tmp_path)


def test_no_tensor_is_ignored(rondo, saved, tmp_path):
    folder, _, reference = saved("llama")
    save_adapter(tmp_path, reference)
    file = tmp_path / "adapter_model.safetensors"
    tensors = load_file(file)
    a, b = f"{Q_PROJ}.lora_A.weight", f"{Q_PROJ}.lora_B.weight"
    deep_a, deep_b = a.replace(".0.", ".2."), b.replace(".0.", ".2.")
    for changes, message in [
        (
            {a: torch.ones(4, 64)},
            f"{a} has shape [4, 64] and its partner [96, 4], but the model's matrix is [96, 96]",
        ),
        ({a: torch.ones(2, 96), b: torch.ones(96, 2)}, f"{a} has rank 2, but the configuration implies 4"),
        ({a: None}, f"{a} is missing"),
        ({b: None}, f"{b} is missing"),
        ({b: torch.full((96, 4), torch.nan)}, f"{b} holds NaN"),
        ({deep_a: torch.ones(4, 96), deep_b: torch.ones(96, 4)}, f"{deep_a} of shape [4, 96] adapts no"),
        ({f"{Q_PROJ}.base_layer.weight": torch.ones(96, 96)}, "q_proj.base_layer.weight is not supported"),
        (dict.fromkeys(tensors), "no tensors"),
    ]:
        save_file({name: value for name, value in (tensors | changes).items() if value is not None}, file)
        assert message in refusal(rondo, folder, tmp_path)


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def finetune(rondo, model, data, output, *options):
    options = options if "--device" in options else (*options, *CPU)
    return json.loads(rondo("finetune", model, data, "-o", output, "--json", *options).stdout)


def tokenizer_of(folder):
    return transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))


def reference_loss(model, examples):
    """Each example is a list of (tokens, whether they are scored)."""
    losses = []
    for parts in examples:
        tokens = torch.tensor([token for part, _ in parts for token in part])
        scored = torch.tensor([scored for part, scored in parts for _ in part])
        logits = model(tokens[None]).logits[0, :-1]
        losses.append(torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="none")[scored[1:]])
    return torch.cat(losses).mean()


def load_adapted(reference, folder, **options):
    return peft.PeftModel.from_pretrained(copy.deepcopy(reference), folder, **options).eval()


@pytest.mark.filterwarnings("error:.*missing adapter keys", "error:.*fan_in_fan_out")
@pytest.mark.parametrize("name", TRAINED)
def test_training_follows_peft_step_by_step(rondo, saved, tmp_path, name):
    folder, file, reference = saved(name)
    model = file if name in ("llama", "gpt2", "qwen35") else folder
    data = write_lines(tmp_path / "data.jsonl", TEXTS)
    options = ("--lr", 0.003, "--rank", 4, "--alpha", 6)
    losses = finetune(rondo, model, data, tmp_path / "trained", "--steps", 4, *options)["losses"]

    # While B is zero, A has no gradient, so one step leaves A as it started.
    finetune(rondo, model, data, tmp_path / "first", "--steps", 1, *options)
    theirs = load_adapted(reference, tmp_path / "first", is_trainable=True)
    parameters = {name: value for name, value in theirs.named_parameters() if value.requires_grad}
    for key, value in parameters.items():
        if "lora_B" in key:
            value.data.zero_()
    optimizer = torch.optim.AdamW(parameters.values(), weight_decay=0)
    examples = [[(tokenizer_of(folder).encode(line["text"]), True)] for line in TEXTS]
    expected = []
    for step in range(4):
        optimizer.param_groups[0]["lr"] = 0.003 * (1 - step / 4)
        optimizer.zero_grad()
        loss = reference_loss(theirs, examples)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), 1)
        optimizer.step()
        expected.append(loss.item())
    assert losses == pytest.approx(expected, rel=2e-5)
    assert losses[-1] < losses[0] - 0.1

    ours = load_adapted(reference, tmp_path / "trained")
    assert reference_loss(ours, examples).item() == pytest.approx(
        reference_loss(theirs, examples).item(), rel=2e-5
    )
    check(rondo, model, tmp_path / "trained", ours)


def test_quantised_model_learns_an_answer(rondo, chat_model, tmp_path):
    chats = [("Who?", "The interpreter."), ("What is the meaning of this rather long question?", "An object")]
    lines = [
        {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]}
        for question, reply in chats
    ]
    data = write_lines(tmp_path / "data.jsonl", lines)
    options = ("--quantize", "q4_0", *CPU)
    result = finetune(
        rondo, chat_model, data, tmp_path / "a", "--epochs", 30, "--batch", 1, "--lr", 0.01, *options
    )
    assert len(result["losses"]) == 60
    for question, reply in chats:
        assert (
            answer(rondo, chat_model, question, "--lora", tmp_path / "a", "-n", 20, *GREEDY, *options)["text"]
            == reply
        )


def test_gradients_pass_through_quantised_experts(rondo, saved, tmp_path):
    folder = saved("qwen3moe")[0]
    data = write_lines(tmp_path / "data.jsonl", TEXTS)
    options = ("--steps", 4, "--lr", 0.003)
    exact = finetune(rondo, folder, data, tmp_path / "exact", *options)["losses"]
    rounded = finetune(rondo, folder, data, tmp_path / "rounded", *options, "--quantize", "q8_0")["losses"]
    assert rounded == pytest.approx(exact, rel=0.01)
    assert rounded[-1] < rounded[0] - 0.5


def test_loss_counts_only_answers(rondo, chat_model, tmp_path):
    turns = [
        ("system", "Be brief."),
        ("user", "Who?"),
        ("assistant", "Me."),
        ("user", "And?"),
        ("assistant", "You"),
    ]
    lines = [
        {"messages": [{"role": role, "content": content} for role, content in turns]},
        {"prompt": "The type of an object", "completion": " is a class.", "id": 7},
        {"text": "Some text"},
    ]
    encode = tokenizer_of(chat_model).encode
    chat = []
    for role, content in turns:
        chat += [
            (encode(f"{role}:\n"), False),
            ([*encode(content), 0], role == "assistant"),
            (encode("\n"), False),
        ]
    completion = [(encode("The type of an object"), False), ([*encode(" is a class."), 0], True)]
    expected = reference_loss(
        load_reference(chat_model), [chat, completion, [([*encode("Some text"), 0], True)]]
    )
    result = finetune(rondo, chat_model, write_lines(tmp_path / "data.jsonl", lines), tmp_path / "a")
    assert result["losses"] == pytest.approx([expected.item()], rel=1e-5)


def test_templates_that_single_out_the_last_turn(rondo, chat_model, tmp_path):
    folder = shutil.copytree(chat_model, tmp_path / "model")
    call = {"role": "assistant", "content": None, "tool_calls": [{"z": 1, "a": 2}]}
    turns = [
        {"role": "assistant", "content": "No", "weight": 0},
        call,
        {"role": "assistant", "content": "Yes"},
    ]
    messages = [message for turn in turns for message in ({"role": "user", "content": "Go"}, turn)]
    data = write_lines(tmp_path / "data.jsonl", [{"messages": messages}])

    def write_content_as(content):
        template = TEMPLATE.replace("m.content", f"{content} ~ (m.content or m.tool_calls | tojson)")
        (folder / "tokenizer_config.json").write_text(
            json.dumps({"eos_token": "<s>", "chat_template": template})
        )

    write_content_as("('Hm, ' if loop.last and m.role == 'assistant' else '')")
    encode = tokenizer_of(folder).encode
    chat = []
    for reply, scored in [("No", False), ('[{"z": 1, "a": 2}]', True), ("Hm, Yes", True)]:
        chat += [
            (encode("user:\nGo<s>\nassistant:\n"), False),
            (encode(f"{reply}<s>"), scored),
            (encode("\n"), False),
        ]
    expected = reference_loss(load_reference(folder), [chat]).item()
    assert finetune(rondo, folder, data, tmp_path / "a")["losses"] == pytest.approx([expected], rel=1e-5)

    write_content_as("('Be brief. ' if loop.last and m.role == 'user' else '')")
    error = rondo("finetune", folder, data, "-o", tmp_path / "b", *CPU, status=1).stderr
    assert "line 1: the chat template rewrites what precedes message 4" in error


def test_untidy_file_trains_the_same_adapter_and_the_seed_matters(rondo, chat_model, tmp_path):
    clean = write_lines(tmp_path / "clean.jsonl", TEXTS)
    untidy = tmp_path / "untidy.jsonl"
    untidy.write_bytes(b"\xef\xbb\xbf\r\n" + clean.read_bytes().replace(b"\n", b"\r\n \r\n").rstrip())
    weights = []
    for data, seed in [(clean, 5), (untidy, 5), (clean, 6)]:
        output = tmp_path / "runs" / str(len(weights))
        result = finetune(
            rondo,
            chat_model,
            data,
            f"{output}/",
            "--seed",
            seed,
            "--batch",
            2,
            "--targets",
            "v_proj,mlp.up_proj",
        )
        assert (len(result["losses"]), result["parameters"]) == (2, 2 * 8 * (96 + 32 + 96 + 160))
        weights.append((output / "adapter_model.safetensors").read_bytes())
    assert weights[0] == weights[1] != weights[2]
    assert len(list((tmp_path / "runs").iterdir())) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "cut', "JSON"),
        (b'{"text": "\xff"}', "JSON"),
        (b"[1]", "expected an object"),
        (b'{"text": 1}', '"text" must be a string'),
        (b'{"text": ""}', "empty"),
        (b'{"prompt": "a"}', '"completion" is missing'),
        (b'{"messages": {}}', "must be a list"),
        (b'{"messages": [{"role": "user"}]}', '"content" is missing'),
        (b'{"messages": [{"role": "user", "content": "a"}]}', "no message has the role"),
        (b'{"messages": [{"role": "Assistant ", "content": "a"}]}', 'must be spelled "assistant"'),
        (json.dumps({"text": PROSE[:200]}).encode(), "tokens, but the context is 32"),
    ],
)
def test_bad_line_is_reported_by_number(rondo, chat_model, tmp_path, line, message):
    data = tmp_path / "data.jsonl"
    data.write_bytes(b'{"text": "Fine"}\n\n' + line + b"\n")
    error = rondo("finetune", chat_model, data, "-o", tmp_path / "a", "--context", 32, *CPU, status=1).stderr
    assert "data.jsonl: line 3" in error
    assert message in error
    assert list(tmp_path.iterdir()) == [data]


def test_a_list_in_place_of_lines_is_named(rondo, chat_model, tmp_path):
    data = tmp_path / "data.json"
    data.write_text(json.dumps(TEXTS, indent=2))
    assert (
        "the file is a list"
        in rondo("finetune", chat_model, data, "-o", tmp_path / "a", *CPU, status=1).stderr
    )


def test_impossible_training_is_refused(rondo, chat_model, tmp_path):
    data = write_lines(tmp_path / "data.jsonl", TEXTS)

    def error(model, *options, output=tmp_path / "a", status=1):
        return rondo("finetune", model, data, "-o", output, *options, *CPU, status=status).stderr

    assert "no target 'proj'; it has down_proj, gate_proj" in error(chat_model, "--targets", "proj")
    assert "the rank is 97" in error(chat_model, "--rank", 97)
    assert "already exists" in error(chat_model, output=chat_model)
    assert "cannot write" in error(chat_model, output=data / "a")
    assert "positive number" in error(chat_model, "--lr", "nan", status=2)
    assert "excludes" in error(chat_model, "--steps", 1, "--epochs", 1, status=2)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_interrupt_keeps_what_was_learned(rondo, bin_dir, chat_model, tmp_path, stop):
    data = write_lines(tmp_path / "data.jsonl", TEXTS[1:2])
    command = [
        bin_dir / "rondo",
        "finetune",
        chat_model,
        data,
        "-o",
        tmp_path / "a",
        "--steps",
        "2000000000",
        *CPU,
    ]

    def foreground():  # A background job inherits an ignored SIGINT, and one under nohup an ignored SIGHUP.
        signal.signal(stop, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=foreground) as process:
        try:
            assert any(line.startswith("Training") for line in process.stderr)
            process.send_signal(stop)
            # A terminal that closes hangs up more than once. These come until the adapter is there.
            while stop == signal.SIGHUP and not (tmp_path / "a").exists() and process.poll() is None:
                process.send_signal(stop)
            error = process.communicate(timeout=300)[1]
        finally:
            process.kill()
    assert process.returncode == 1
    assert "the adapter so far is in" in error
    answer(rondo, chat_model, "Hello", "-n", 1, "--lora", tmp_path / "a", *CPU)


# One layer and one target keep down the kernels that a software renderer must compile.
def test_vulkan_trains_as_the_cpu_does(rondo, find_device, tmp_path):
    device = find_device("vulkan")
    save_random_model(tmp_path, "llama", num_hidden_layers=1)
    data = write_lines(tmp_path / "data.jsonl", TEXTS[1:2])
    options = ("--steps", 3, "--lr", 0.01, "--targets", "down_proj", "--quantize", "q8_0")
    expected = finetune(rondo, tmp_path, data, tmp_path / "cpu", *options)["losses"]
    losses = finetune(rondo, tmp_path, data, tmp_path / "gpu", *options, "--device", device)["losses"]
    assert losses == pytest.approx(expected, rel=5e-3)
    assert losses[-1] < losses[0] - 0.2


def test_python_takes_an_adapter(saved, tmp_path):
    folder, _, reference = saved("llama")
    adapted = save_adapter(tmp_path, reference)
    model = LanguageModel(folder, "cpu", lora=tmp_path)
    assert_matches(adapted, dataclasses.asdict(model.generate(PROMPT, max_tokens=16, temperature=0)), 16)


def test_c_takes_an_adapter(rondo, saved, bin_dir, tmp_path):
    folder, _, reference = saved("llama")
    save_adapter(tmp_path, reference)
    library = load_library(bin_dir)

    def text_with(adapter):
        pieces = []
        keep = appending_to(pieces)
        model = library.rondo_open_with(bytes(folder), ctypes.byref(Options(device=b"cpu", lora=adapter)))
        request = library.rondo_default_request()
        request.max_tokens, request.temperature = 8, 0
        assert library.rondo_generate(model, PROMPT.encode(), ctypes.byref(request), keep, None) >= 0
        library.rondo_close(model)
        return b"".join(pieces).decode()

    expected = answer(rondo, folder, PROMPT, "--raw", "-n", 8, "--lora", tmp_path, *GREEDY, *CPU)["text"]
    assert text_with(None) != text_with(bytes(tmp_path)) == expected
