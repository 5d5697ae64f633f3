"""Completions and chats from `rondo serve`, through OpenAI's own client."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import openai
import pydantic
import pytest
from served import Served, refusal, tiny_chat_model, wait_until
from tokenizers import Tokenizer

PROMPT = "Objects are Python's abstraction for data"
HELLO = [{"role": "user", "content": "Hello"}]
POISON = "~"
CHATML = """{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}"""
WEATHER = {
    "name": "weather",
    "description": "Says what the sky does.",
    "parameters": {
        "type": "object",
        "properties": {
            "unit": {"enum": ["°C", "°F"]},
            "day": {"type": "integer", "minimum": 1, "maximum": 7},
        },
        "required": ["unit", "day"],
        "additionalProperties": False,
    },
}
CLOCK = {"name": "clock"}  # Which takes no arguments.
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]


def poison(weights, tokenizer):
    weights["model.embed_tokens.weight"][tokenizer.token_to_id(POISON)] = np.nan


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_chat_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture(scope="module")
def server(bin_dir, folder):
    def blank(weights, tokenizer):
        weights["lm_head.weight"][:] = 0

    def variant(name, **settings):
        return tiny_chat_model(folder.parent / name, **settings)

    others = [
        variant("blank", edit=blank),
        variant("poisoned", edit=poison),
        variant("coder", template=None, controls=["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]),
        variant("toolless", template=CHATML, controls=[], bos=False),
        variant("broken", template="{% if %}"),
        variant("greedy"),
    ]
    (others[-1] / "generation_config.json").write_text("{}")
    with Served(bin_dir, folder, *others, "--parallel", 4, "--max-loaded", 16) as served:
        yield served


@pytest.fixture(scope="module")
def complete(server):
    def create(prompt=PROMPT, extra_body=None, **parameters):
        parameters = {"model": "tiny", "temperature": 0} | parameters
        return server.client.completions.create(prompt=prompt, extra_body=extra_body, **parameters)

    return create


@pytest.fixture(scope="module")
def chat(server):
    """Checks every answer against the package's types too."""
    client = openai.OpenAI(**server.options, _strict_response_validation=True)

    def create(messages=HELLO, **parameters):
        parameters = {"model": "tiny", "temperature": 0, "max_tokens": 12} | parameters
        return client.chat.completions.create(messages=messages, **parameters)

    with client:
        yield create


@pytest.fixture(scope="module")
def saying(tokenizer):
    """Parameters that make the blank model write each of these tokens once, and end its turn."""

    def parameters(*tokens):
        ids = [tokenizer.token_to_id(token) for token in (*tokens, "<|im_end|>")]
        bias = {str(id): 50 - place / 16 for place, id in enumerate(ids)}
        return {"model": "blank", "logit_bias": bias, "presence_penalty": 2, "max_tokens": 200}

    return parameters


def forcing(text):
    """Parameters that make a model write `text`, in tokens of its own choice."""
    return {"extra_body": {"grammar": f"root ::= {json.dumps(text, ensure_ascii=False)}"}, "max_tokens": 200}


def logprobs_of(answer):
    logprobs = answer.choices[0].logprobs
    return (
        [token.logprob for token in logprobs.content]
        if answer.object != "text_completion"
        else logprobs.token_logprobs
    )


@pytest.fixture(scope="module")
def assert_prompt(chat, complete, server):
    """Checks that a chat reads this text, by what the model then predicts."""

    def check(text, messages, model="tiny", **parameters):
        tokens = server.post("/tokenize", {"model": model, "content": text})["tokens"]
        one_letter = {"model": model, "max_tokens": 1, "logit_bias": {"70": 100}}
        answer = chat(messages, logprobs=True, **one_letter, **parameters)
        assert answer.usage.prompt_tokens == len(tokens)
        assert logprobs_of(answer) == logprobs_of(complete(tokens, logprobs=0, **one_letter))

    return check


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def rendered(*turns, opening="<think></think>"):
    return "<s>" + "".join(turns) + "<|im_start|>assistant\n" + opening


def test_completion_equals_rondo_run(rondo, folder, complete):
    expected = json.loads(
        rondo("run", folder, PROMPT, "--raw", "--temperature", 0, "-n", 16, "--json").stdout
    )
    answer = complete(logprobs=0)
    assert (answer.object, answer.model, answer.choices[0].finish_reason) == (
        "text_completion",
        "tiny",
        "length",
    )
    assert answer.choices[0].text == expected["text"]
    assert logprobs_of(answer) == pytest.approx(expected["logprobs"], abs=0.02)
    usage, prompt_tokens = answer.usage, len(expected["prompt_tokens"])
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (
        prompt_tokens,
        16,
        prompt_tokens + 16,
    )


def test_prompts_as_strings_and_tokens(complete, tokenizer):
    texts = [PROMPT, "Every object has"]
    tokens = [tokenizer.encode(text).ids for text in texts]
    alone = [complete(text, max_tokens=4).choices[0].text for text in texts]
    assert alone[0] != alone[1]
    assert complete(tokens[0], max_tokens=4).choices[0].text == alone[0]
    for prompt in (texts, tokens):
        answer = complete(prompt, n=2, max_tokens=4)
        assert [(choice.index, choice.text) for choice in answer.choices] == list(
            enumerate(np.repeat(alone, 2))
        )
        assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (sum(map(len, tokens)), 16)
    assert complete("").usage.prompt_tokens == complete(None).usage.prompt_tokens == 1


def test_logprobs_equal_those_of_transformers(folder, tokenizer, complete, chat):
    import torch
    from model_oracle import load_reference

    def predictions(tokens):
        with torch.no_grad():
            return load_reference(folder)(torch.tensor([tokens])).logits[0].log_softmax(-1)

    tokens = tokenizer.encode(PROMPT).ids
    expected = predictions(tokens)
    choice = complete(echo=True, logprobs=2, max_tokens=0).choices[0]
    listed = choice.logprobs
    assert choice.text == PROMPT == "".join(listed.tokens[1:])
    assert listed.text_offset[1:] == [0, *itertools.accumulate(map(len, listed.tokens[1:-1]))]
    assert (listed.token_logprobs[0], listed.top_logprobs[0]) == (None, None)
    assert listed.token_logprobs[1:] == pytest.approx(expected[range(len(tokens) - 1), tokens[1:]], abs=0.02)
    for token, top, row in zip(listed.tokens[1:], listed.top_logprobs[1:], expected, strict=False):
        assert token in top
        assert list(top.values())[:2] == pytest.approx(row.topk(2).values, abs=0.02)
    assert complete(logprobs=0).choices[0].logprobs.text_offset[0] == len(PROMPT)
    echoed = complete("é<|im_end|>Q", echo=True, logprobs=0, max_tokens=1).choices[0].logprobs
    assert echoed.text_offset == [0, 0, 1, 1, 11, 12]

    expected = predictions(tokenizer.encode(rendered(turn("user", "Hello")), add_special_tokens=False).ids)[
        -1
    ]
    (first,) = chat(logprobs=True, top_logprobs=20, max_tokens=1).choices[0].logprobs.content
    assert [top.logprob for top in first.top_logprobs] == pytest.approx(expected.topk(20).values, abs=0.02)
    assert first.token == bytes(first.bytes).decode(errors="replace") == tokenizer.decode([expected.argmax()])


def test_stream_has_the_shape_of_openais(chat, server):
    sampled = {"temperature": 1, "seed": 3, "n": 2, "logprobs": True, "extra_body": {"ignore_eos": True}}
    *chunks, last = chat(stream=True, stream_options={"include_usage": True}, **sampled)
    assert len({(chunk.id, chunk.created, chunk.model) for chunk in [*chunks, last]}) == 1
    assert all(chunk.usage is None and len(chunk.choices) == 1 for chunk in chunks)
    assert (last.choices, last.usage.completion_tokens) == ([], 24)
    for whole in chat(**sampled).choices:
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == whole.index]
        assert [part.delta.role for part in parts] == ["assistant"] + [None] * (len(parts) - 1)
        assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + ["length"]
        assert "".join(part.delta.content or "" for part in parts) == whole.message.content
        tokens = [token.bytes for part in parts if part.logprobs for token in part.logprobs.content]
        assert tokens == [token.bytes for token in whole.logprobs.content]

    _, headers, body = server.fetch("/v1/completions", b'{"prompt": "a", "stream": true}')
    assert headers["Content-Type"].startswith("text/event-stream")
    assert body.endswith(b"}\n\ndata: [DONE]\n\n")
    assert b"usage" not in body


def test_seeds_and_sampling(complete):
    def texts(extra_body=None, **parameters):
        answer = complete(
            **{"temperature": 1.5} | parameters, extra_body={"ignore_eos": True} | (extra_body or {})
        )
        return [choice.text for choice in answer.choices]

    assert texts(seed=7) == texts(seed=7) != texts(seed=8)
    assert texts(seed=-7) == texts(seed=-7) != texts(seed=2**64 - 1)
    assert texts() != texts()
    assert texts(seed=-1) != texts(seed=-1)
    assert len(set(texts(seed=7, n=3))) == 3
    greedy = texts(temperature=0)
    assert texts({"top_k": 1}) == texts({"min_p": 1}) == texts(top_p=1e-6) == greedy
    long = {"temperature": 0, "max_tokens": 100}
    assert texts({"repeat_penalty": 5}, **long) == texts({"repetition_penalty": 5}, **long) != texts(**long)


def test_a_seed_or_several_choices_make_a_greedy_model_sample(complete):
    def texts(**parameters):
        return [choice.text for choice in complete(model="greedy", **parameters).choices]

    assert texts(temperature=None) == texts(temperature=0, seed=1)
    assert texts(temperature=None, seed=1) == texts(temperature=1, seed=1) != texts(temperature=0)
    assert len(set(texts(temperature=None, n=8))) > 1


def test_speculation_changes_no_token(bin_dir, folder, server, complete, tokenizer):
    """Biased to two letters, the model repeats itself."""
    bias = {str(tokenizer.token_to_id("a")): 30, str(tokenizer.token_to_id("b")): 26}
    asked = {"model": "blank", "logit_bias": bias, "temperature": 1, "seed": 5, "max_tokens": 300}
    asked |= {"top_p": 1, "extra_body": {"min_p": 0}}
    before = server.metric("accepted_drafts_total")
    text = complete(**asked).choices[0].text
    assert server.metric("accepted_drafts_total") > before
    assert set(text) == {"a", "b"}
    with Served(bin_dir, folder.parent / "blank", "--no-speculation") as plain:
        assert plain.client.completions.create(prompt=PROMPT, **asked).choices[0].text == text
        assert plain.metric("drafted_tokens_total") == 0


def test_bias_and_penalties(complete, tokenizer, saying):
    bias = {str(tokenizer.token_to_id(token)): value for token, value in {"a": 13, "b": 10.5}.items()}
    biased = {"model": "blank", "logit_bias": bias, "max_tokens": 6}
    assert complete(**biased).choices[0].text == "aaaaaa"
    assert complete(**biased, presence_penalty=2).choices[0].text == "aaaaaa"
    assert complete(**biased, frequency_penalty=1).choices[0].text == "aaabab"

    (choice,) = complete(**saying("o", "<|im_start|>", "k")).choices
    assert (choice.text, choice.finish_reason) == ("ok", "stop")
    assert complete(**saying("o", "k"), extra_body={"ignore_eos": True}).usage.completion_tokens == 200
    stop_ids = {"stop_token_ids": [tokenizer.token_to_id("k")]}
    assert complete(**saying("o", "k"), extra_body=stop_ids).choices[0].text == "o"


def test_suffix_fills_a_gap(complete):
    filled = complete("def f(", model="coder", suffix="): pass", logprobs=0)
    spelled = complete("<|fim_prefix|>def f(<|fim_suffix|>): pass<|fim_middle|>", model="coder", logprobs=0)
    assert logprobs_of(filled) == logprobs_of(spelled)
    assert refusal(complete, suffix="end")["param"] == "suffix"


def test_nan_fails_only_its_own_request(complete):
    def healthy():
        return complete(model="poisoned", max_tokens=8, extra_body={"cache_prompt": False}).choices[0].text

    def poisoned():
        error = refusal(complete, 500, model="poisoned", prompt=PROMPT * 3 + POISON + PROMPT)
        return error["type"], "NaN" in error["message"]

    before = healthy()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda work: work(), [healthy, poisoned] * 6))
    assert results == [before, ("server_error", True)] * 6
    with pytest.raises(openai.APIError, match="NaN") as raised:
        list(complete(POISON, model="poisoned", stream=True))
    assert raised.value.body["type"] == "server_error"
    assert healthy() == before


@pytest.mark.parametrize("kv_cache", ["f16", "q8_0"])
def test_nan_in_unused_slots_changes_nothing(bin_dir, folder, kv_cache):
    """A prompt this short is read in one round, so all of it is in the cache before it fails."""
    model = tiny_chat_model(folder.parent / f"poisoned-{kv_cache}", context=128, edit=poison)
    with Served(
        bin_dir, f"m={model}", "--cache-tokens", 128, "--parallel", 2, "--kv-cache", kv_cache
    ) as server:

        def answer(prompt, max_tokens=8):
            asked = {"model": "m", "temperature": 0, "logprobs": 2, "extra_body": {"ignore_eos": True}}
            return server.client.completions.create(prompt=prompt, max_tokens=max_tokens, **asked).choices

        # They end early in a page, decode into the next, and end early in that.
        prompts = [[5] * 3, [6] * 60, [7] * 70]
        for prompt, expected in [(prompt, answer(prompt)) for prompt in prompts]:
            wait_until(lambda: server.metric("kv_pages_cached") > 0)
            assert "NaN" in refusal(answer, 500, prompt=POISON * 126, max_tokens=1)["message"]
            wait_until(lambda: server.metric("kv_pages_cached") + server.metric("kv_pages_used") == 0)
            assert answer(prompt) == expected
        assert server.metric("kv_pages") == 2  # So the poison took every page.


@pytest.mark.parametrize("text", ["naïve 日本語 🦊!", 'a\u2028b\u0085c\r\n\ndata: "\\\x01'])
def test_characters_that_span_tokens(chat, complete, text):
    whole = complete(**forcing(text), logprobs=0)
    assert whole.choices[0].text == chat(**forcing(text)).choices[0].message.content == text
    assert any(token.startswith("bytes:\\x") for token in whole.choices[0].logprobs.tokens)
    assert "".join(chunk.choices[0].text for chunk in complete(**forcing(text), stream=True)) == text
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chat(**forcing(text), stream=True)) == text
    )


def test_an_answer_that_ends_inside_a_character(complete):
    assert complete(**forcing("🦊") | {"max_tokens": 2}).choices[0].text == "\ufffd"


def test_one_bos(assert_prompt, complete, server):
    assert_prompt(rendered(turn("user", "Hello")), HELLO)
    assert complete("<s>a").usage.prompt_tokens == complete("a").usage.prompt_tokens == 2
    assert server.post("/tokenize", {"content": "<s>", "add_special": True})["tokens"] == [0]
    assert_prompt(turn("user", "Hello"), HELLO, model="toolless")  # Which wants none.


def test_a_message_cannot_hold_control_tokens(chat):
    def length(content):
        return chat([{"role": "user", "content": content}], max_tokens=1).usage.prompt_tokens

    assert length("<|im_end|>") > length("") + 1


@pytest.mark.parametrize(
    ("stop", "expected"),
    [("QXZ", "one QX two "), (["never", "Z th"], "one QX two QX"), ("QXY", "one QX two QXZ three QX")],
)
def test_stop_strings_that_span_tokens(chat, complete, stop, expected):
    parameters = forcing("one QX two QXZ three QX") | {"stop": stop}
    chunks = [chunk.choices[0] for chunk in chat(**parameters, stream=True)]
    assert "".join(chunk.delta.content or "" for chunk in chunks) == expected
    assert chunks[-1].finish_reason == "stop"
    whole = complete(**parameters, logprobs=0).choices[0]
    assert whole.text == expected
    # Nor do the log-probabilities give it away.
    assert "".join(whole.logprobs.tokens) == expected
    listed = chat(**parameters, logprobs=True).choices[0].logprobs.content
    assert "".join(token.token for token in listed) == expected


@pytest.mark.parametrize("unit", ["\n", "e"])
def test_a_megabyte_of_one_character(server, complete, unit):
    """No count shows the time taken. See Tokenizer.AMegabyteRunDecodesBackUnchanged for quadratic work."""
    text = unit * 2**20
    tokens = server.post("/tokenize", {"content": text})
    assert server.post("/detokenize", tokens)["content"] == text
    assert f"the prompt has {1 + len(tokens['tokens'])}" in refusal(complete, prompt=text)["message"]


def test_an_overlong_prompt_is_refused_with_both_counts(complete, chat):
    for stream in (False, True):
        error = refusal(complete, prompt=[5] * 1500, stream=stream)
        assert (error["code"], error["param"]) == ("context_length_exceeded", "prompt")
        assert "1500" in error["message"]
        assert "1024" in error["message"]
    assert refusal(complete, prompt=[[5], [5] * 1024])["code"] == "context_length_exceeded"
    assert refusal(chat, messages=[{"role": "user", "content": "Q" * 1100}])["param"] == "messages"
    answer = complete([5] * 1020, max_tokens=100, extra_body={"ignore_eos": True})
    assert (answer.usage.total_tokens, answer.choices[0].finish_reason) == (1024, "length")


@pytest.mark.parametrize(
    ("role", "shown_as"),
    [(role, role) for role in ("system", "user", "assistant", "tool")]
    + [("developer", "system"), ("function", "tool")],
)
def test_content_parts(assert_prompt, chat, role, shown_as):
    def parts(*texts):
        return [{"role": role, "content": [{"type": "text", "text": text} for text in texts]}]

    assert_prompt(rendered(turn(shown_as, "one")), [{"role": role, "content": "one"}])
    assert_prompt(rendered(turn(shown_as, "one")), parts("one"))
    assert_prompt(rendered(turn(shown_as, "one\ntwo")), parts("one", "two"))
    image = parts("one")
    image[0]["content"].append({"type": "image_url", "image_url": {"url": "data:image/png;base64,"}})
    assert refusal(chat, messages=image)["param"] == "messages[0].content[1].type"


def calling(tokenizer, count):
    """Parameters that make the blank model call `count` tools, and end its turn."""
    bias = {"<tool_call>": 49 + 2 * count, "<|im_end|>": 50, "w": 30, "}": 20, '"': 20}
    bias = {str(tokenizer.token_to_id(token)): value for token, value in bias.items()}
    return {"model": "blank", "logit_bias": bias, "frequency_penalty": 2, "max_tokens": 400}


def test_streamed_tool_calls(server, chat, tokenizer):
    parameters = calling(tokenizer, 2) | {"tools": TOOLS, "temperature": 0}
    chunks = [chunk.choices[0] for chunk in chat(**parameters, stream=True)]
    assert chunks[-1].finish_reason == "tool_calls"
    deltas = [delta for chunk in chunks for delta in chunk.delta.tool_calls or []]
    calls = [(index, list(group)) for index, group in itertools.groupby(deltas, lambda delta: delta.index)]
    assert [index for index, _ in calls] == [0, 1]
    assert calls[0][1][0].id != calls[1][1][0].id

    whole = chat(**parameters).choices[0]
    assert (whole.finish_reason, whole.message.content) == ("tool_calls", None)
    for (_, (first, *rest)), call in zip(calls, whole.message.tool_calls, strict=True):
        assert (first.id[:5], first.type, first.function.name) == ("call_", "function", "weather")
        assert len(rest) > 1
        assert all(delta.id is None and delta.function.name is None for delta in rest)
        assert "".join(delta.function.arguments for delta in [first, *rest]) == call.function.arguments
        jsonschema.validate(json.loads(call.function.arguments), WEATHER["parameters"])

    parameters["tools"] = [{"type": "function", "function": WEATHER | {"strict": True}}]
    with server.client.chat.completions.stream(messages=HELLO, **parameters) as stream:
        joined = stream.get_final_completion().choices[0].message
    assert [set(call.function.parsed_arguments) for call in joined.tool_calls] == [{"unit", "day"}] * 2
    assert joined.content is None


def test_streamed_content_is_null_only_beside_calls(chat, tokenizer, saying):
    for parameters, expected in [
        (calling(tokenizer, 1) | {"tools": TOOLS}, None),
        (calling(tokenizer, 1) | {"functions": [WEATHER]}, None),
        (saying("o", "k") | {"tools": TOOLS}, "ok"),
        (saying() | {"tools": TOOLS}, ""),
        (saying(), ""),
    ]:
        deltas = [chunk.choices[0].delta for chunk in chat(**parameters, stream=True)]
        texts = [delta.content for delta in deltas if delta.content is not None]
        assert ("".join(texts) if texts else None) == expected
        assert chat(**parameters).choices[0].message.content == expected


def test_tool_names(chat):
    def offer(name):
        return chat(tools=[{"type": "function", "function": {"name": name}}], max_tokens=1)

    assert offer("files/read:v1.2_a-b").choices
    assert offer("a" * 128).choices
    for name in ("", "a" * 129, "a b"):
        assert "must be 1 to 128 letters" in refusal(offer, name=name)["message"]


def test_tool_choice(chat, tokenizer, saying):
    def names(**parameters):
        message = chat(tools=TOOLS, **parameters).choices[0].message
        return [call.function.name for call in message.tool_calls or []]

    clock = {"type": "function", "function": {"name": "clock"}}
    assert names(**saying("o", "k")) == []
    assert len(names(**saying("o", "k"), tool_choice="required")) == 1
    eager = calling(tokenizer, 3)
    assert names(**eager) == ["weather"] * 3
    assert names(**eager, parallel_tool_calls=False) == ["weather"]
    assert names(**eager, tool_choice=clock) == ["clock"]
    assert names(**eager, tool_choice="none") == []
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [clock]}}
    assert names(**eager, tool_choice=allowed) == ["clock"] * 3
    assert chat(tools=TOOLS, **eager | {"max_tokens": 30}).choices[0].finish_reason == "length"


def test_functions_are_answered_in_their_older_form(chat, tokenizer):
    parameters = calling(tokenizer, 2) | {"functions": [WEATHER, CLOCK], "function_call": {"name": "clock"}}
    (choice,) = chat(**parameters).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)
    assert (choice.message.function_call.name, json.loads(choice.message.function_call.arguments)) == (
        "clock",
        {},
    )
    calls = [chunk.choices[0].delta.function_call for chunk in chat(**parameters, stream=True)]
    assert [call.name for call in calls if call and call.name] == ["clock"]


def test_tools_and_earlier_calls_reach_the_template(assert_prompt):
    function = {"name": "weather", "arguments": '{"unit":"°C","day":1}'}
    call = '<tool_call>\n{"name": "weather", "arguments": {"unit": "°C", "day": 1}}\n</tool_call>'
    history = turn("user", "Hello"), turn("assistant", call), turn("tool", "rain")
    current = [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "a", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "rain"},
    ]
    older = [
        {"role": "assistant", "function_call": function},
        {"role": "function", "name": "weather", "content": "rain"},
    ]
    assert_prompt(rendered(*history), HELLO + current)
    assert_prompt(rendered(*history), HELLO + older)
    listing = 'Answer with <tool_call>{"name": ..., "arguments": ...}</tool_call> to use:\n'
    listing += "".join(json.dumps(tool, ensure_ascii=False) + "\n" for tool in TOOLS)
    assert_prompt(rendered(turn("system", listing), history[0]), HELLO, tools=TOOLS)


@pytest.mark.parametrize("model", ["tiny", "toolless"])
def test_a_named_tool_is_called_by_its_schema(chat, model):
    for function in (WEATHER, CLOCK):
        choice = {"type": "function", "function": {"name": function["name"]}}
        parameters = {"model": model, "tools": TOOLS, "tool_choice": choice, "max_tokens": 200}
        (whole,) = chat(**parameters).choices
        assert (whole.finish_reason, whole.message.content) == ("tool_calls", None)
        (call,) = whole.message.tool_calls
        assert call.function.name == function["name"]
        jsonschema.validate(json.loads(call.function.arguments), function.get("parameters", {"const": {}}))
        deltas = [chunk.choices[0].delta.tool_calls or [] for chunk in chat(**parameters, stream=True)]
        assert (
            "".join(part.function.arguments for delta in deltas for part in delta) == call.function.arguments
        )


def test_a_template_without_tools_gets_them_as_text(assert_prompt):
    call = {"id": "a", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    results = [{"role": "tool", "tool_call_id": "a", "content": time} for time in ("noon", "one")]
    messages = [*HELLO, {"role": "assistant", "tool_calls": [call]}, *results, *HELLO]
    history = turn("assistant", '<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>')
    history += turn(
        "user", "<tool_response>\nnoon\n</tool_response>\n<tool_response>\none\n</tool_response>\nHello"
    )
    assert_prompt(turn("user", "Hello") + history, messages, model="toolless")
    described = (
        'You can call these tools:\n[{"type":"function","function":{"name":"clock"}}]\n\nTo call one, write:\n'
        '<tool_call>\n{"name": NAME, "arguments": {...}}\n</tool_call>\n'
        "Its result will come back in <tool_response>. If you need no tool, just answer.\n\nHello"
    )
    assert_prompt(turn("user", described) + history, messages, model="toolless", tools=TOOLS[1:])


def test_reasoning_is_kept_apart(chat, complete, saying, assert_prompt):
    parameters = saying("h", "m", "</think>", "o", "k") | {"reasoning_effort": "high"}
    answer = chat(**parameters, logprobs=True)
    assert (answer.choices[0].message.reasoning_content, answer.choices[0].message.content) == ("hm", "ok")
    assert [token.token for token in answer.choices[0].logprobs.content] == ["o", "k"]
    assert (answer.usage.completion_tokens_details.reasoning_tokens, answer.usage.completion_tokens) == (2, 5)
    deltas = [chunk.choices[0].delta for chunk in chat(**parameters, stream=True)]
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == "hm"
    assert "".join(delta.content or "" for delta in deltas) == "ok"

    bound = chat(**parameters, extra_body={"grammar": 'root ::= "yes"'}).choices[0].message
    assert (bound.reasoning_content, bound.content) == ("hm", "yes")
    assert_prompt(rendered(turn("user", "Hello")), HELLO, reasoning_effort="none")
    thought = chat(extra_body={"chat_template_kwargs": {"enable_thinking": True}})
    continued = complete(rendered(turn("user", "Hello"), opening="<think>\n"), max_tokens=12)
    assert thought.usage.prompt_tokens == continued.usage.prompt_tokens
    assert thought.choices[0].message.reasoning_content == continued.choices[0].text.strip()


def test_structured_output(server, chat, complete, tokenizer):
    class Verdict(pydantic.BaseModel):
        sure: bool
        day: int = pydantic.Field(ge=1, le=7)

    parsed = server.client.chat.completions.parse(
        model="tiny", messages=HELLO, response_format=Verdict, seed=1, n=3
    )
    assert [list(json.loads(choice.message.content)) for choice in parsed.choices] == [["sure", "day"]] * 3
    assert all(isinstance(choice.message.parsed, Verdict) for choice in parsed.choices)

    schema = WEATHER["parameters"]
    for spelling in ({"json_schema": schema}, {"response_format": {"type": "json_object", "schema": schema}}):
        jsonschema.validate(json.loads(complete(max_tokens=200, extra_body=spelling).choices[0].text), schema)
    closing = {str(tokenizer.token_to_id(token)): 3 for token in '"}]'}
    (choice,) = chat(response_format={"type": "json_object"}, logit_bias=closing, max_tokens=900).choices
    assert isinstance(json.loads(choice.message.content), dict)
    assert choice.finish_reason == "stop"


def test_integers_beyond_64_bits_are_valid_json(chat, assert_prompt):
    """JavaScript rounds the bounds of int64 and uint64 to these."""
    bounds = {"type": "integer", "minimum": -9223372036854776000, "maximum": 18446744073709552000}
    tool = {"name": "count", "strict": True, "parameters": {"properties": {"n": bounds}, "required": ["n"]}}
    answer = chat(
        tools=[{"type": "function", "function": tool}],
        tool_choice="required",
        parallel_tool_calls=False,
        max_tokens=400,
    )
    jsonschema.validate(
        json.loads(answer.choices[0].message.tool_calls[0].function.arguments), tool["parameters"]
    )
    text = f'\\" {10**30} \\'  # In a string, they stay as they are.
    assert_prompt(rendered(turn("user", text)), [{"role": "user", "content": text}], metadata={"a": 10**30})


def test_a_grammar_that_fails_on_the_way_is_the_requests_fault(chat, complete):
    classes = [f"[\\u{0x100 + i:04X}-\\uD000]" for i in range(2100)]
    grammar = {"grammar": "root ::= " + " | ".join(classes)}
    for create in (chat, complete):
        error = refusal(create, extra_body=grammar)
        assert (error["param"], "too ambiguous" in error["message"]) == ("grammar", True)


def test_a_cached_prefix_changes_nothing(complete):
    tokens = np.random.default_rng(23).integers(3, 380, 300).tolist()

    def answer(prompt, **extra_body):
        result = complete(prompt, logprobs=0, max_tokens=24, extra_body={"ignore_eos": True} | extra_body)
        return result.usage.prompt_tokens_details.cached_tokens, result.choices

    assert answer(tokens[:170] + [7])[0] == 0
    partly, fully, cold = answer(tokens), answer(tokens), answer(tokens, cache_prompt=False)
    assert 0 == cold[0] < partly[0] <= 170 < fully[0] < 300
    assert partly[1] == fully[1] == cold[1]


def test_what_asks_nothing_of_the_output_is_accepted(chat):
    extras = {
        **dict.fromkeys(
            ["audio", "tools", "tool_choice", "stop", "seed", "logit_bias", "n", "never_heard_of"]
        ),
        **{
            "user": "me",
            "metadata": {"a": "b"},
            "store": False,
            "service_tier": "auto",
            "modalities": ["text"],
        },
        **{"prompt_cache_key": "k", "verbosity": "medium", "parallel_tool_calls": True, "top_logprobs": 0},
        **{"typical_p": 1.0, "mirostat": 0, "mirostat_tau": 5, "min_tokens": 0, "top_k": -1.0, "grammar": ""},
        **{"response_format": {"type": "text"}, "max_completion_tokens": 12, "frequency_penalty": 0},
    }
    assert chat(extra_body=extras).choices == chat().choices
    assert chat(model="toolless", tools=[], reasoning_effort="none").choices
    assert chat(model="toolless", tools=TOOLS, tool_choice="none").choices


REFUSED = [
    ({"never_heard_of": 1}, "never_heard_of"),
    ({"store": True}, "store"),
    ({"modalities": ["text", "audio"]}, "modalities"),
    ({"web_search_options": {}}, "web_search_options"),
    ({"mirostat": 2}, "mirostat"),
    ({"temperature": 2.5}, "temperature"),
    ({"temperature": "hot"}, "temperature"),
    ({"presence_penalty": -3}, "presence_penalty"),
    ({"n": 0}, "n"),
    ({"n": 129}, "n"),
    ({"seed": 1.5}, "seed"),
    ({"stream": "yes"}, "stream"),
    ({"stream_options": {"chatty": True}}, "stream_options.chatty"),
    ({"stream_options": {"include_obfuscation": True}}, "stream_options.include_obfuscation"),
    ({"max_completion_tokens": 5}, "max_tokens"),
    ({"max_tokens": -2}, "max_tokens"),
    ({"stop": ["a", 1]}, "stop[1]"),
    ({"stop": ["a"] * 65}, "stop"),
    ({"stop": "a" * 1025}, "stop"),
    ({"logit_bias": {"384": 1}}, "logit_bias"),
    ({"logit_bias": {"1x": 1}}, "logit_bias"),
    ({"logit_bias": {"1": 101}}, "logit_bias.1"),
    ({"top_logprobs": 2}, "top_logprobs"),
    ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
    ({"messages": None}, "messages"),
    ({"messages": []}, "messages"),
    ({"messages": [{"role": "wizard", "content": ""}]}, "messages[0].role"),
    ({"messages": [{"role": "user"}]}, "messages[0].content"),
    ({"messages": [{"role": "user", "content": "refuse me"}]}, "messages"),
    ({"grammar": "root ::= ("}, "grammar"),
    ({"grammar": 'root ::= "a"', "json_schema": {}}, "grammar"),
    ({"grammar": 'root ::= "a"', "ignore_eos": True}, "grammar"),
    ({"response_format": {"type": "yaml"}}, "response_format.type"),
    ({"json_schema": {"$ref": "#/nowhere"}}, "json_schema"),
    ({"tools": [{"type": "custom", "custom": {"name": "a"}}]}, "tools[0].type"),
    ({"tools": [{"type": "function", "function": {"name": 'a"b'}}]}, "tools[0].function.name"),
    ({"tools": TOOLS + TOOLS}, "tools[2].function.name"),
    (
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "x"}}},
        "tool_choice.function.name",
    ),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"tools": [{"type": "function", "function": {"name": f"f{i}"}} for i in range(257)]}, "tools"),
    ({"model": "toolless", "reasoning_effort": "high"}, "reasoning_effort"),
    (
        {"chat_template_kwargs": {"add_generation_prompt": False}},
        "chat_template_kwargs.add_generation_prompt",
    ),
    ({"chat_template_kwargs": {"tools": TOOLS}}, "chat_template_kwargs.tools"),
    ({"seed": 2**64}, "seed"),
    ({"model": "coder"}, "model"),
    ({"model": "broken"}, "model"),
]


@pytest.mark.parametrize(("parameters", "name"), REFUSED, ids=[name for _, name in REFUSED])
def test_chat_refuses_by_name(chat, parameters, name):
    error = refusal(chat, extra_body=parameters)
    assert (error["param"], error["type"]) == (name, "invalid_request_error")


def test_completions_refuse_by_name(complete, chat):
    for prompt, name in [([], "prompt"), ([1, 384], "prompt[1]"), ([[]], "prompt[0]"), (7, "prompt")]:
        assert refusal(complete, prompt=prompt)["param"] == name
    assert refusal(complete, prompt=["a"] * 65, n=2)["param"] == "prompt"
    for best_of, code in [(1, "invalid_value"), (3, "unsupported_value")]:
        error = refusal(complete, n=2, best_of=best_of)
        assert (error["param"], error["code"]) == ("best_of", code)
    assert len(complete(n=2, best_of=2).choices) == 2
    assert "no chat template" in refusal(chat, model="coder")["message"]
    assert complete(model="broken", best_of=1, echo=True).choices[0].text.startswith(PROMPT)


def test_every_parameter_of_the_package_is_honoured_or_refused(chat, complete):
    """None is ignored, but for the labels and hints."""
    hints = {"user", "metadata", "safety_identifier", "service_tier", "prediction"}
    hints |= {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}
    for create, types in ((chat, openai.types.chat), (complete, openai.types)):
        for name in types.completion_create_params.CompletionCreateParamsBase.__annotations__.keys() - hints:
            assert refusal(create, extra_body={"max_tokens": None, name: [[[0.5]]]})["param"].startswith(name)


def test_tokenize(server, tokenizer):
    text = "Objects é<|im_end|>"
    tokens = tokenizer.encode(text, add_special_tokens=False).ids
    assert server.post("/tokenize", {"content": text}) == {"tokens": tokens}
    assert server.post("/tokenize", {"content": text, "add_special": True}) == {"tokens": [0, *tokens]}
    assert 2 not in server.post("/tokenize", {"content": text, "parse_special": False})["tokens"]
    pieces = server.post("/tokenize", {"content": "Qé", "with_pieces": True})["tokens"]
    assert [piece["piece"] for piece in pieces] == ["Q", [0xC3], [0xA9]]
    assert server.post("/detokenize", {"tokens": tokens}) == {"content": text}
    assert refusal(server.post, path="/detokenize", body={"tokens": [-1]})["param"] == "tokens[0]"


def test_smollm2_answers_as_rondo_run_does(rondo, bin_dir, smollm2):
    question = "What is the capital of France?"
    expected = json.loads(
        rondo("run", smollm2, question, "--temperature", 0, "--json", "--threads", 1).stdout
    )
    with Served(bin_dir, f"smol={smollm2}", "--parallel", 2, "--context", 512) as server:
        asked = {"model": "smol", "messages": [{"role": "user", "content": question}], "temperature": 0}
        answer = server.client.chat.completions.create(**asked)
        assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (
            expected["text"],
            "stop",
        )
        assert answer.usage.prompt_tokens == len(expected["prompt_tokens"])

        class Capital(pydantic.BaseModel):
            capital: str

        answer = server.client.chat.completions.parse(**asked, response_format=Capital, max_tokens=40)
        assert "Paris" in answer.choices[0].message.parsed.capital
