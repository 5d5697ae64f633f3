"""The kinds of model that `rondo serve` takes, and how it loads and unloads them."""

import base64
import contextlib
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import transformers
from encoder_models import save_random_bert, save_random_t5
from model_architectures import ARCHITECTURES
from model_oracle import save_random_model
from safetensors.numpy import save_file
from served import ENDLESS, LONG_CONTEXT, WIDTH, Served, refusal, tiny_chat_model, wait_until

TEXTS = ["the name of an object", "a block of code", "exceptions are objects"]


def save_tiny_adapter(folder, seed):
    folder.mkdir()
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 4, "target_modules": ["v_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    random = np.random.default_rng(seed)
    tensors = {
        f"base_model.model.model.layers.{layer}.self_attn.v_proj.lora_{side}.weight": random.normal(
            0, 0.3, shape
        )
        for layer in range(2)
        for side, shape in {"A": (4, WIDTH), "B": (WIDTH, 4)}.items()
    }
    save_file(
        {name: value.astype(np.float32) for name, value in tensors.items()},
        folder / "adapter_model.safetensors",
    )


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    tiny_chat_model(root / "tiny")
    save_tiny_adapter(root / "poet", 1)
    save_tiny_adapter(root / "pirate", 2)
    save_random_bert(root / "embedder")
    save_random_bert(root / "ranker", kind=transformers.AutoModelForSequenceClassification, num_labels=1)
    save_random_t5(root / "t5")
    return root


@pytest.fixture(scope="module")
def server(bin_dir, models):
    listed = [models / name for name in ("tiny", "embedder", "ranker", "t5")] + [
        f"owner/twin:Q8={models / 'tiny'}"
    ]
    adapters = ["--lora", models / "poet", "--lora", f"pirate@owner/twin:Q8={models / 'pirate'}"]
    with Served(bin_dir, *listed, *adapters, "--max-loaded", 8, "--parallel", 4) as served:
        yield served


def greedy(server, model, **parameters):
    parameters = {"prompt": TEXTS[0], "temperature": 0, "max_tokens": 8} | parameters
    return server.client.completions.create(model=model, **parameters).choices[0].text


def greedy_run(rondo, model, *options):
    return json.loads(
        rondo("run", model, TEXTS[0], "--raw", "--temperature", 0, "-n", 8, "--json", *options).stdout
    )["text"]


def loaded(server):
    return {model.id for model in server.client.models.list() if model.loaded}


def test_list_of_models(server):
    assert [(model.id, model.task, model.parent) for model in server.client.models.list()] == [
        ("tiny", "chat", None),
        ("embedder", "embedding", None),
        ("ranker", "rerank", None),
        ("t5", "completion", None),
        ("owner/twin:Q8", "chat", None),
        ("poet", "chat", "tiny"),
        ("pirate", "chat", "owner/twin:Q8"),
    ]
    assert server.client.models.retrieve("owner/twin:Q8").id == "owner/twin:Q8"
    assert server.client.models.retrieve("tiny").max_model_len == 1024
    assert refusal(server.client.models.retrieve, 404, model="other")["code"] == "model_not_found"


def test_json_gives_the_url_and_the_names(bin_dir, models):
    command = [bin_dir / "rondo", "serve", f'"é"={models / "tiny"}', "--lora", models / "poet", "--json"]
    with subprocess.Popen([*command, "--port", "0", "--device", "cpu"], stdout=subprocess.PIPE) as process:
        try:
            ready = json.loads(process.stdout.readline())
        finally:
            process.terminate()
    assert ready["url"].startswith("http://127.0.0.1:")
    assert ready["models"] == ['"é"', "poet"]


def test_only_listed_names_are_served(server, models):
    for name in ("gpt-4o", str(models / "tiny"), "../tiny", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        error = refusal(greedy, 404, server=server, model=name)
        assert (error["code"], error["param"]) == ("model_not_found", "model")
    assert "/v1/embeddings" in refusal(greedy, server=server, model="embedder")["message"]
    assert refusal(server.client.embeddings.create, model="tiny", input="a")["param"] == "model"
    assert server.post("/v1/embeddings", {"input": "a"})["model"] == "embedder"


def test_adapters_run_side_by_side(rondo, server, models):
    expected = {
        name: greedy_run(rondo, models / "tiny", "--lora", models / name) for name in ("poet", "pirate")
    }
    expected["tiny"] = expected["owner/twin:Q8"] = greedy_run(rondo, models / "tiny")
    assert len(set(expected.values())) == 3
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda name: greedy(server, name), list(expected) * 3))
            == list(expected.values()) * 3
        )


def test_embeddings(rondo, server, models):
    expected = json.loads(rondo("embed", models / "embedder", *TEXTS, "--json").stdout)
    rows = np.array(expected["embeddings"])

    def embed(input, **parameters):
        answer = server.client.embeddings.create(
            model="embedder", input=input, encoding_format="float", **parameters
        )
        assert [item.index for item in answer.data] == list(range(len(answer.data)))
        return np.array([item.embedding for item in answer.data]), answer.usage.prompt_tokens

    assert embed(TEXTS) == (pytest.approx(rows, abs=1e-5), expected["tokens"])
    assert embed(TEXTS[1])[0] == pytest.approx(rows[1:2], abs=1e-4)
    for special in (False, True):
        asked = [{"model": "embedder", "content": text, "add_special": special} for text in TEXTS]
        assert embed([server.post("/tokenize", body)["tokens"] for body in asked])[0] == pytest.approx(
            rows, abs=1e-5
        )
    for width in (7, 8, 9):  # Each length of base64's padding.
        cut = rows[:, :width] / np.linalg.norm(rows[:, :width], axis=1, keepdims=True)
        assert embed(TEXTS, dimensions=width)[0] == pytest.approx(cut, abs=1e-5)
        data = server.post(
            "/v1/embeddings", {"input": TEXTS, "dimensions": width, "encoding_format": "base64"}
        )["data"]
        decoded = [np.frombuffer(base64.b64decode(item["embedding"], validate=True), "<f4") for item in data]
        assert np.array(decoded) == pytest.approx(cut, abs=1e-5)
    data = server.client.embeddings.create(model="embedder", input=TEXTS).data  # The client asks for base64.
    assert np.array([item.embedding for item in data]) == pytest.approx(rows, abs=1e-5)

    assert refusal(embed, input=TEXTS, dimensions=65)["param"] == "dimensions"
    assert refusal(embed, input=[])["param"] == refusal(embed, input=["a"] * 2049)["param"] == "input"
    for overlong in (["a", "the " * 300], [[50], [50] * 300]):
        error = refusal(embed, input=overlong)
        assert (error["code"], error["param"]) == ("context_length_exceeded", "input")
        assert "text 2 has 302 tokens, but the model's limit is 200" in error["message"]


def test_truncation_is_asked_for_and_reported(server):
    answer = server.client.embeddings.create(
        model="embedder", input=["the " * 300, "the " * 198], extra_body={"truncate": True}
    )
    assert answer.data[0].embedding == pytest.approx(answer.data[1].embedding, abs=1e-5)
    assert (answer.usage.prompt_tokens, answer.usage.truncated_texts) == (400, 1)
    asked = {"query": "code", "documents": ["the " * 300, "the"]}
    assert refusal(server.post, path="/v1/rerank", body=asked)["param"] == "documents"
    assert server.post("/v1/rerank", asked | {"truncate": True})["usage"]["truncated_texts"] == 1


def test_answers_do_not_wait_for_a_backlog_of_embeddings(server):
    expected, done = greedy(server, "tiny"), server.metric("requests_total", model="embedder")
    backlog = 16
    with contextlib.ExitStack() as requests:
        for _ in range(backlog):
            requests.enter_context(server.begin("/v1/embeddings", {"input": ["a " * 198] * 512}))
        wait_until(
            lambda: (
                server.metric("requests_total", model="embedder") - done + server.metric("sequences_admitted")
                >= backlog
            )
        )
        assert greedy(server, "tiny") == expected
        assert server.metric("requests_total", model="embedder") < done + backlog
    wait_until(lambda: server.metric("sequences_admitted") == 0)


def test_texts_are_tokenized_off_the_schedulers_thread(bin_dir, models):
    """While the stream lasts, the scheduler has no room for an encoder, and starts no work for one."""
    listed = [models / name for name in ("tiny", "embedder", "ranker")]
    with Served(bin_dir, *listed, "--max-loaded", 1, "--context", LONG_CONTEXT, "--parallel", 1) as server:
        text = "the " * 300_000  # A large body.
        with server.client.completions.create(**ENDLESS, stream=True):
            for path, body, tokens in [
                ("/v1/embeddings", {"input": text}, 300_002),
                ("/v1/rerank", {"query": "the", "documents": ["the " * 300]}, 304),
            ]:
                error = refusal(server.post, path=path, body=body)
                assert error["code"] == "context_length_exceeded"
                assert f"has {tokens} tokens" in error["message"]
            assert server.metric("sequences_running") == server.metric("model_loads_total") == 1

            # Work also ends when a client leaves while it waits for its model.
            with server.begin("/v1/embeddings", {"input": "a"}):
                wait_until(lambda: server.metric("sequences_admitted") == 2)
            wait_until(lambda: server.metric("responses_total", status=499) == 1)
            assert server.metric("sequences_admitted") == server.metric("model_loads_total") == 1


def test_rerank(rondo, server, models):
    logits = json.loads(
        rondo("embed", models / "ranker", *TEXTS, "--query", "what is code", "--json").stdout
    )["scores"]
    order = np.argsort(logits)[::-1].tolist()
    results = server.post("/v1/rerank", {"model": "ranker", "query": "what is code", "documents": TEXTS})[
        "results"
    ]
    assert [(result["index"], result["document"]["text"]) for result in results] == [
        (i, TEXTS[i]) for i in order
    ]
    scores = 1 / (1 + np.exp(-np.array(logits)[order]))
    assert [result["relevance_score"] for result in results] == pytest.approx(scores, abs=1e-5)

    asked = {
        "query": "what is code",
        "documents": [{"text": text} for text in TEXTS],
        "return_documents": False,
    }
    assert server.post("/v1/rerank", asked | {"top_n": 1})["results"] == [
        {"index": order[0], "relevance_score": results[0]["relevance_score"]}
    ]
    assert refusal(server.post, path="/v1/rerank", body=asked | {"documents": [1]})["param"] == "documents[0]"


def test_t5(rondo, server, models):
    expected = greedy_run(rondo, models / "t5")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: greedy(server, "t5"), range(3))) == [expected] * 3
    chunks = server.client.completions.create(
        model="t5", prompt=TEXTS[0], temperature=0, max_tokens=8, stream=True
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected
    assert refusal(greedy, server=server, model="t5", logprobs=1)["param"] == "logprobs"
    assert greedy(server, "t5", extra_body={"grammar": 'root ::= "yes"'}) == "yes"


@pytest.mark.parametrize("name", ["lfm2", "qwen35"])
def test_a_cached_prefix_changes_nothing_with_recurrent_state(bin_dir, tmp_path, name):
    model_type, settings = ARCHITECTURES[name]
    save_random_model(tmp_path / name, model_type, **settings)
    tokens = np.random.default_rng(23).integers(3, 250, 240).tolist()
    with Served(bin_dir, tmp_path / name, "--parallel", 2, "--context", 256) as server:

        def answer(prompt, **extra_body):
            result = server.client.completions.create(
                model=name, prompt=prompt, temperature=0, logprobs=0, max_tokens=8, extra_body=extra_body
            )
            return result.usage.prompt_tokens_details.cached_tokens, result.choices

        answer(tokens[:150] + [7])
        partly, fully, cold = answer(tokens), answer(tokens), answer(tokens, cache_prompt=False)
    assert 0 == cold[0] < partly[0] <= 150 < fully[0]
    assert partly[1] == fully[1] == cold[1]


def test_models_make_room_once_their_answers_end(bin_dir, models):
    sizes = ["--max-loaded", 1, "--context", LONG_CONTEXT, "--cache-tokens", LONG_CONTEXT]
    with Served(bin_dir, models / "tiny", f"other={models / 'tiny'}", *sizes) as server:
        server.post("/tokenize", {"model": "other", "content": "a"})
        assert loaded(server) == {"tiny"}
        expected = greedy(server, "tiny")
        with ThreadPoolExecutor(1) as pool:
            with server.client.completions.create(**ENDLESS, stream=True) as stream:
                waiting = pool.submit(greedy, server, "other")
                wait_until(lambda: server.metric("sequences_admitted") == 2)
                for _ in range(50):
                    next(stream)
                assert loaded(server) == {"tiny"}
            assert waiting.result() == expected
        assert loaded(server) == {"other"}
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda name: greedy(server, name), ["tiny", "other"] * 6)) == [expected] * 12


def test_a_model_that_does_not_load_harms_no_other(bin_dir, models, tmp_path):
    spare = shutil.copytree(models / "tiny", tmp_path / "memory" / "spare")  # Which it does not lack.
    with Served(bin_dir, models / "tiny", spare) as server:
        weights = (spare / "model.safetensors").rename(tmp_path / "away")
        assert refusal(greedy, 500, server=server, model="spare")["type"] == "server_error"
        assert "'spare' could not be loaded" in server.log()
        assert loaded(server) == {"tiny"}
        weights.rename(spare / "model.safetensors")
        assert greedy(server, "spare") == greedy(server, "tiny")


def test_idle_models_are_unloaded(bin_dir, models):
    with Served(bin_dir, models / "tiny", "--lora", models / "poet", "--idle-timeout", 1) as server:
        expected = greedy(server, "poet")
        wait_until(lambda: greedy(server, "tiny") and "poet" not in loaded(server))
        wait_until(lambda: not loaded(server))
        assert server.fetch("/health")[0] == 200
        assert greedy(server, "poet") == expected
        assert server.metric("model_loads_total", model="tiny") >= 2


def test_bad_lists_end_the_command(rondo, models, tmp_path):
    def error(*args):
        return rondo("serve", *args, "--port", 0, "--device", "cpu", status=1, timeout=300).stderr

    tiny = models / "tiny"
    assert "two models are called 'tiny'" in error(tiny, tiny)
    assert "missing.gguf" in error(tiny, tmp_path / "missing.gguf")
    assert "no such adapter" in error(tiny, "--lora", tmp_path / "missing")
    assert "'nobody', which is not among" in error(tiny, "--lora", f"a@nobody={models / 'poet'}")
    assert "takes none" in error(models / "embedder", "--lora", models / "poet")
    assert "context" in error(tiny, "--context", 2**31 - 1)


@pytest.mark.parametrize(
    "option",
    [
        "--kv-cache q8_0",
        "--cache-tokens 64",
        "--no-speculation",
        "--gpu-layers 1",
        "--split 1",
        "--cpu-mlps 1",
        "--memory-limit 1GiB",
    ],
)
def test_an_option_for_decoders_needs_one(rondo, models, option):
    for names in (["embedder"], ["t5"], ["ranker", "t5"]):
        listed = [models / name for name in names]
        result = rondo(
            "serve", *listed, *option.split(), "--port", 0, "--device", "cpu", status=1, timeout=300
        )
        assert f"{option.split()[0]} applies to none of these models" in result.stderr


def test_each_model_takes_the_options_that_apply_to_it(rondo, bin_dir, models):
    result = rondo(
        "serve", models / "embedder", "--context", 64, "--port", 0, "--device", "cpu", status=1, timeout=300
    )
    assert "--context applies to none of these models" in result.stderr
    listed = [models / name for name in ("t5", "embedder", "tiny")]
    with Served(bin_dir, *listed, "--context", 64, "--kv-cache", "q8_0", "--memory-limit", "1GiB") as server:
        assert greedy(server, "t5") == greedy_run(rondo, models / "t5")
        assert greedy(server, "tiny") == greedy_run(rondo, models / "tiny", "--kv-cache", "q8_0")
        server.post("/v1/embeddings", {"input": "a"})
        assert [model.max_model_len for model in server.client.models.list()] == [64, 200, 64]
