"""The guards and limits of `rondo serve`, and what it does when clients leave or the device fails."""

import asyncio
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from served import ENDLESS, LONG_CONTEXT, PATIENCE, Served, refusal, tiny_chat_model, wait_until

KEY = "sesame"
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}
SHORT = {"model": "tiny", "prompt": "Objects are", "temperature": 0, "max_tokens": 8}
LONG_PROMPT = "Q" * (LONG_CONTEXT - 16)  # Which takes long to read.


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The arguments that serve it."""
    return tiny_chat_model(tmp_path_factory.mktemp("models") / "tiny"), "--context", LONG_CONTEXT


@pytest.fixture(scope="module")
def server(bin_dir, model):
    allowed = ["--allow-origin", "https://app.example", "--allow-host", "models.example"]
    with Served(bin_dir, *model, "--parallel", 1, "--queue", 1, *allowed, api_key=KEY) as served:
        yield served


def assert_at_rest(server):
    gauges = ("sequences_admitted", "sequences_running", "sequences_waiting", "kv_pages_used")
    wait_until(lambda: not any(server.metric(name) for name in gauges))


def error_of(response, status):
    assert (response[0], response[1]["Content-Type"]) == (status, "application/json")
    error = json.loads(response[2])["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return error


def test_key_guards_all_but_health_and_the_page(server):
    assert server.url.startswith("http://127.0.0.1:")
    assert json.loads(server.fetch("/health")[2]) == {"status": "ok"}
    assert server.fetch("/")[1]["Content-Type"].startswith("text/html")
    for path in ("/metrics", "/v1/models", "/models", "/v1/models/tiny", "/nowhere"):
        assert error_of(server.fetch(path), 401)["code"] == "invalid_api_key"
    for path in (
        "/v1/chat/completions",
        "/v1/completions",
        "/v1/embeddings",
        "/v1/rerank",
        "/tokenize",
        "/detokenize",
    ):
        error_of(server.fetch(path, b"{}"), 401)
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key=KEY + "s").models.list()


def test_other_origins_and_hosts_are_refused_unless_allowed(server):
    def models(**headers):
        return server.fetch("/v1/models", headers=AUTHORIZED | headers)

    assert "--allow-origin" in error_of(models(Origin="https://other.example"), 403)["message"]
    assert "--allow-host" in error_of(models(Host="other.example"), 403)["message"]
    assert models(Origin="https://app.example")[1]["Access-Control-Allow-Origin"] == "https://app.example"
    assert models(Host="models.example")[0] == 200


def test_bad_requests_have_openais_shape(server):
    def post(body):
        return server.fetch("/v1/completions", body, AUTHORIZED)

    assert "surrogate" in error_of(post(b'{"prompt": "\\ud800"}'), 400)["message"]
    for body in (
        b"",
        b"{",
        b"[]",
        b'{"prompt": "\xff"}',
        b'{"prompt": "\\',
        b'{"seed": -}',
        b'{"seed": 1e999}',
        b"{} {}",
    ):
        error_of(post(body), 400)

    def nested(depth):
        return b'{"metadata":' + b"[" * (depth - 1) + b"1" + b"]" * (depth - 1) + b"}"

    assert post(nested(128))[0] == 200
    for depth in (129, 1_000_000):
        assert "more than 128 deep" in error_of(post(nested(depth)), 400)["message"]
    assert "1024" in error_of(post(json.dumps(dict.fromkeys(range(100_000), 1)).encode()), 400)["message"]
    assert len(error_of(post(json.dumps({"n": "x" * 100_000}).encode()), 400)["message"]) < 200
    too_large = server.fetch("/v1/completions", b"{}", AUTHORIZED | {"Content-Length": str(2**24 + 1)})
    error_of(too_large, 413)
    assert post(b'\xef\xbb\xbf{\r\n"prompt": "a"}\r\n')[0] == 200
    assert error_of(server.fetch("/v1/nowhere", headers=AUTHORIZED), 404)["code"] == "unknown_url"
    wrong_method = server.fetch("/v1/completions", headers=AUTHORIZED)
    assert error_of(wrong_method, 405)
    assert wrong_method[1]["Allow"] == "POST"


def test_a_schema_that_nests_too_deeply_through_references_is_refused(server):
    links = {str(i): {"allOf": [{"$ref": f"#/$defs/{i + 1}"}]} for i in range(1000)}
    schema = {"$ref": "#/$defs/0", "$defs": links | {"1000": {"type": "null"}}}
    error = refusal(server.client.completions.create, **SHORT, extra_body={"json_schema": schema})
    assert (error["param"], "400" in error["message"]) == ("json_schema", True)


def test_a_wrong_value_anywhere_is_the_clients_fault(server):
    function = {"name": "f", "parameters": {"type": "object"}, "strict": False}
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    valid = {
        "messages": [
            {"role": "user", "name": "me", "content": [{"type": "text", "text": "a"}]},
            {"role": "assistant", "reasoning_content": "hm", "tool_calls": [call]},
        ],
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": {"enum": [1]}}},
        "chat_template_kwargs": {"enable_thinking": True},
        "stream_options": {"include_usage": True},
        **{"model": "tiny", "stop": ["a"], "logit_bias": {"5": 1}, "n": 1, "seed": 1, "top_k": 1, "top_p": 1},
    }
    wrong = [None, True, -1, 0.5, 2**64 - 1, 1e300, "", "\0", [], [[]], [None], {}, {"": {}}]

    def variants(value):
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
        for key in keys:
            for replacement in (*wrong, *variants(value[key])):
                changed = value.copy()
                changed[key] = replacement
                yield changed

    for body in random.Random(0).sample(list(variants(valid)), 300):
        status, _, answer = server.fetch(
            "/v1/chat/completions", json.dumps(body | {"max_tokens": 1}).encode(), AUTHORIZED
        )
        assert status in (200, 400, 404), (body, answer)
        assert ("error" in json.loads(answer)) == (status != 200)
    assert_at_rest(server)


def test_a_full_queue_is_answered_with_429(server):
    create = server.client.completions.create
    with create(**ENDLESS, stream=True), create(**ENDLESS, stream=True):
        with pytest.raises(openai.RateLimitError) as raised:
            create(**SHORT)
        assert (raised.value.code, raised.value.response.headers["Retry-After"]) == ("queue_full", "1")
    assert_at_rest(server)
    assert len(create(**SHORT, n=3).choices) == 3


def test_large_prompts_do_not_add_up_in_memory(bin_dir, model):
    # With this threshold, glibc gives large blocks back at once instead of keeping them for their thread.
    with Served(bin_dir, model[0], env={"MALLOC_MMAP_THRESHOLD_": "131072"}) as server:

        def peak():
            return int(
                re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
            )

        def overflow(_):
            return refusal(server.client.completions.create, model="tiny", prompt="the" * 400_000)["code"]

        start = peak()
        overflow(0)
        one = peak() - start
        with ThreadPoolExecutor(6) as pool:
            assert set(pool.map(overflow, range(6))) == {"context_length_exceeded"}
        assert peak() - start < 2.5 * one


def leave_when(server, condition, **parameters):
    """Sends a request, and closes its connection once `condition` holds."""

    async def ask(client):
        answer = await client.completions.create(**parameters)
        async with answer:
            async for _ in answer:
                pass

    async def main():
        async with openai.AsyncOpenAI(**server.options) as client:
            task = asyncio.create_task(ask(client))
            await asyncio.to_thread(wait_until, lambda: task.done() or condition())
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())


@pytest.mark.parametrize("stream", [False, True])
def test_work_ends_when_its_client_leaves(server, stream):
    """A client cannot tell in which step the server hears of it. Batch.CancellingFreesTheSlotInOneStep can."""

    def tokens_before_leaving(gauge, **parameters):
        cancelled, generated = (
            server.metric("cancelled_sequences_total"),
            server.metric("generated_tokens_total"),
        )
        leave_when(server, lambda: server.metric(gauge) == 1, **ENDLESS | parameters, stream=stream)
        wait_until(lambda: server.metric("cancelled_sequences_total") == cancelled + 1)
        return server.metric("generated_tokens_total") - generated

    assert tokens_before_leaving("sequences_running") < ENDLESS["max_tokens"]
    assert_at_rest(server)
    assert tokens_before_leaving("sequences_running", prompt=str(stream) + LONG_PROMPT) == 0
    assert_at_rest(server)
    with server.client.completions.create(**ENDLESS, stream=True):
        wait_until(lambda: server.metric("sequences_running") == 1)
        assert tokens_before_leaving("sequences_waiting") == 0
        wait_until(lambda: server.metric("sequences_admitted") == 1)
    assert_at_rest(server)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prompt", ["a", LONG_PROMPT], ids=["generating", "reading"])
def test_the_slot_goes_to_the_next_request(server, stream, prompt):
    create = server.client.completions.create
    expected, cancelled = create(**SHORT).choices, server.metric("cancelled_sequences_total")
    assert_at_rest(server)
    endless = {"prompt": prompt, "ignore_eos": True, "max_tokens": -1, "stream": stream}
    with ThreadPoolExecutor(1) as pool:
        with server.begin("/v1/completions", endless, AUTHORIZED):
            wait_until(lambda: server.metric("sequences_running") == 1)
            queued = pool.submit(create, **SHORT)
            wait_until(lambda: server.metric("sequences_waiting") == 1)
        assert queued.result().choices == expected
    assert server.metric("cancelled_sequences_total") == cancelled + 1
    assert_at_rest(server)


def test_a_long_prompt_and_a_client_that_does_not_read_hold_nobody_up(bin_dir, model):
    with Served(bin_dir, *model, "--parallel", 3, "--cache-tokens", 2 * LONG_CONTEXT) as server:
        create = server.client.completions.create
        expected = create(**SHORT).choices
        with create(**ENDLESS, stream=True), create(**ENDLESS | {"prompt": LONG_PROMPT}, stream=True):
            assert create(**SHORT).choices == expected
            assert server.metric("first_token_seconds_count") <= 3  # The long prompt is still being read.
        assert_at_rest(server)


def test_metrics_count_what_was_served(server):
    names = ["requests_total", "prompt_tokens_total", "generated_tokens_total", "first_token_seconds_count"]
    before = [server.metric(name, model="tiny") for name in names]
    refused = server.metric("responses_total", status=400)
    usage = server.client.completions.create(**SHORT).usage
    refusal(server.client.completions.create, **SHORT, n=0)
    after = [server.metric(name, model="tiny") for name in names]
    assert [new - old for old, new in zip(before, after, strict=True)] == [1, usage.prompt_tokens, 8, 1]
    assert server.metric("responses_total", status=400) == refused + 1
    assert server.metric("request_seconds_bucket", le="+Inf") == server.metric("request_seconds_count") > 0
    sample = r'rondo_[a-z_]+(\{[a-z]+="[^"]*"(,[a-z]+="[^"]*")*\})? [0-9.e-]+'
    for line in server.fetch("/metrics", headers=AUTHORIZED)[2].decode().splitlines():
        assert re.fullmatch(rf"# HELP rondo_\w+ .+|# TYPE rondo_\w+ (counter|gauge|histogram)|{sample}", line)


def test_a_lost_device_is_reported_until_it_recovers(bin_dir, model, tmp_path):
    """The server does not see submissions. Submissions.StayShortAtAnyContextLength bounds their cost."""
    trigger = tmp_path / "lost"
    with Served(bin_dir, *model, "--parallel", 1, env={"RONDO_LOSE_DEVICE": str(trigger)}) as server:
        create = server.client.completions.create
        expected = create(**SHORT).choices
        with ThreadPoolExecutor(1) as pool, create(**ENDLESS, stream=True) as stream:
            next(stream)
            queued = pool.submit(refusal, create, 500, **SHORT)
            wait_until(lambda: server.metric("sequences_waiting") == 1)
            trigger.touch()
            with pytest.raises(openai.APIError, match="the device was lost"):
                list(stream)
            assert "the device was lost" in queued.result()["message"]
        wait_until(lambda: "Could not load" in server.log())
        assert "the device was lost" in error_of(server.fetch("/health"), 503)["message"]
        assert refusal(create, 503, **SHORT)["type"] == "server_error"
        assert server.metric("model_loaded") == 0
        trigger.unlink()
        wait_until(lambda: server.fetch("/health")[0] == 200)
        assert create(**SHORT).choices == expected
        assert (server.metric("device_failures_total"), server.metric("model_loads_total")) == (1, 2)
        assert_at_rest(server)

        trigger.touch()  # While nothing runs.
        wait_until(lambda: server.fetch("/health")[0] == 503)


def is_refused(server):
    try:
        server.client.models.list()
    except openai.APIConnectionError:
        return True
    return False


def test_sigterm_lets_answers_finish(bin_dir, model):
    with Served(bin_dir, *model, "--parallel", 1) as server:
        create = server.client.completions.create
        with create(**ENDLESS, stream=True):
            queued = create(
                **ENDLESS | {"max_tokens": 50}, stream=True, stream_options={"include_usage": True}
            )
            server.process.terminate()
            wait_until(lambda: is_refused(server))
        assert list(queued)[-1].usage.completion_tokens == 50
        assert server.process.wait(PATIENCE) == 0
