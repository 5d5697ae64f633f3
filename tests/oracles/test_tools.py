"""`rondo tune`, `rondo bench --profile` and `rondo kernels export`."""

import itertools
import json
import struct
import subprocess

import numpy as np
import pytest
from kernel_code import EXTENSIONS, export
from model_oracle import save_random_model

CALLED = (
    "scaled_add",
    "rms_norm",
    "matvec_f16",
    "matmul_f16",
    "attention_w64_g4",
    "sample_survey",
    "sample_draw",
)


@pytest.fixture(scope="module")
def vulkan(find_device):
    return ("--device", find_device("vulkan"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, save_random_model(folder, "llama", num_hidden_layers=1).config


def test_the_cpu_has_nothing_to_tune(rondo):
    assert "nothing to tune" in rondo("tune", "--device", "cpu").stdout
    assert json.loads(rondo("tune", "--device", "cpu", "--json").stdout)["groups"] == []


def test_tune_keeps_winners_until_reset(rondo, vulkan, tmp_path):
    env = {"RONDO_CACHE_DIR": tmp_path}
    result = json.loads(rondo("tune", *vulkan, "--json", env=env).stdout)
    assert {"matvec", "wide matvec", "decode attention"} <= {group["name"] for group in result["groups"]}
    for group in result["groups"]:
        assert group["timed"] > 0
        assert group["wrong"] == []
        assert (group["speedup"] > 1) == bool(group["settings"])

    reset = rondo("tune", *vulkan, "--reset", "--json", env=env | {"RONDO_DEBUG": 1})
    won = bool(result["settings"])
    assert (f"stored tuning: {result['settings']}" in reset.stderr) == won
    assert json.loads(reset.stdout)["removed"] == won
    assert not list(tmp_path.glob("tuning/*"))


def test_invalid_settings_are_refused(rondo, vulkan):
    result = rondo("tune", *vulkan, env={"RONDO_TUNING": "attention_keys=6"}, status=1)
    assert "RONDO_TUNING: attention_keys=6 must be a power of two" in result.stderr


def profile(rondo, model, *options):
    return json.loads(rondo("bench", model[0], "-r", 1, "--profile", "--json", *options).stdout)


def attention_step(steps):
    [step] = [step for step in steps if "attention" in step["label"]]
    return step


def test_attention_is_profiled_at_its_real_depth(rondo, model):
    config = model[1]
    options = ("--device", "cpu", "-p", 8, "-n", 1, "-d", "0,50")
    shallow, deep = (run["profile"] for run in profile(rondo, model, *options, "--context", 64)["runs"])
    roomy = profile(rondo, model, *options, "--context", 256)["profile"]
    for test, tokens in (("prefill", 8), ("decode", 1)):
        near, far, same = (attention_step(steps[test]) for steps in (shallow, deep, roomy))
        assert (same["bytes"], same["flops"]) == (near["bytes"], near["flops"])
        assert far["bytes"] - near["bytes"] == 50 * 4 * config.num_key_value_heads * config.head_dim
        assert far["flops"] - near["flops"] == 50 * 4 * tokens * config.num_attention_heads * config.head_dim
        assert near["peak_share"] is None


def test_shares_of_given_peaks_and_the_trace(rondo, model, tmp_path):
    options = ("--peak-bandwidth", 10, "--peak-flops", 0.02, "--trace", tmp_path / "trace.json")
    result = profile(rondo, model, "--device", "cpu", "-p", 16, "-n", 1, *options)
    assert result["peaks"]["bandwidth"] == {"rate": 1e10, "source": "given"}
    steps = result["profile"]["prefill"] + result["profile"]["decode"]
    assert {step["bound"] for step in steps} == {"bandwidth", "arithmetic"}
    for step in steps:
        needed = {"bandwidth": step["bytes"] / 1e10, "arithmetic": step["flops"] / 2e10}
        assert needed[step["bound"]] == max(needed.values())
        assert step["peak_share"] == pytest.approx(needed[step["bound"]] / step["seconds"])

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["name"] for event in slices] == [step["label"] for step in steps]
    assert [event["dur"] for event in slices] == pytest.approx([1e6 * step["seconds"] for step in steps])
    for first, second in itertools.pairwise(slices):
        assert first["tid"] != second["tid"] or first["ts"] + first["dur"] < second["ts"]


def test_vulkan_peaks_are_measured(rondo, model, vulkan):
    result = profile(rondo, model, *vulkan, "-p", 0, "-n", 1, "--peak-flops", 1)
    assert [peak["source"] for peak in result["peaks"].values()] == ["measured", "given"]
    assert all(step["peak_share"] > 0 for step in result["profile"]["decode"])


@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf", "fast"])
def test_a_peak_is_a_positive_number(rondo, value):
    assert "positive number" in rondo("bench", "model", f"--peak-flops={value}", status=2).stderr


def test_export_names_what_is_wrong(rondo, tmp_path):
    assert (
        "rondo kernels export --help"
        in rondo("kernels", "export", tmp_path, "--target", "x", status=2).stderr
    )
    assert "no kernel 'sum'" in rondo("kernels", "export", tmp_path, "--only", "sum", status=1).stderr
    (tmp_path / "file").touch()
    assert (
        str(tmp_path / "file")
        in rondo("kernels", "export", tmp_path / "file", "--only", "add", status=1).stderr
    )


@pytest.fixture(scope="module", params=["spirv", "wgsl"])
def call(request, rondo, find_device, bin_dir, tmp_path_factory):
    """call(name, buffers, **sizes) runs a kernel as its manifest says, and returns the buffers afterwards."""
    target = request.param
    device = find_device({"spirv": "vulkan", "wgsl": "webgpu"}[target])
    folder = tmp_path_factory.mktemp(target)
    kernels = export(rondo, folder, target, CALLED)
    assert {kernel["name"] for kernel in kernels.values()} == set(CALLED)
    file = folder / "memory"
    slot = 1 << 21
    file.write_bytes(bytes(8 * slot))
    functions = {
        "ceil_div": lambda a, b: -(-a // b),
        "low": lambda address: address % 2**32,
        "high": lambda address: address >> 32,
        "bits": lambda x: struct.unpack("I", struct.pack("f", x))[0],
    }

    def run(name, buffers, **sizes):
        kernel = kernels[name + EXTENSIONS[target]]
        offsets = {buffer: i * slot for i, buffer in enumerate([*buffers, "more"])}
        bound = [offsets[binding["buffer"]] for binding in kernel["bindings"] if binding["slot"]]
        names = functions | sizes | {buffer: 0 if bound else base + at for buffer, at in offsets.items()}
        more = np.array([int(eval(word, names)) for word in kernel["more_arguments"]], np.uint32)
        memory = bytearray(8 * slot)
        for buffer, array in (buffers | {"more": more}).items():
            memory[offsets[buffer] : offsets[buffer] + array.nbytes] = array.tobytes()
        file.write_bytes(memory)
        words = [int(eval(word, names)) for word in [kernel["workgroups"], *kernel["arguments"]]]
        ranges = [number for offset in bound for number in (offset, slot)]
        print(
            folder / kernel["file"],
            kernel["threads"],
            len(bound),
            *ranges,
            *words,
            file=probe.stdin,
            flush=True,
        )
        assert probe.stdout.readline() == "done\n"
        memory = file.read_bytes()
        return {
            buffer: np.frombuffer(memory, array.dtype, array.size, offsets[buffer]).reshape(array.shape)
            for buffer, array in buffers.items()
        }

    command = [bin_dir / "kernel_probe", device, file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as probe:
        base = int(probe.stdout.readline())
        yield run


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize("count", [1, 1030])
def test_exported_scaled_add(call, count):
    x, y = normal(2, count)
    out = call("scaled_add", {"x": x, "y": y, "out": normal(count)}, count=count, alpha=2.5)["out"]
    assert out == pytest.approx(2.5 * x + y, abs=1e-5)


@pytest.mark.parametrize("columns", [5, 3000])
def test_exported_rms_norm(call, columns):
    x, weight = normal(3, columns), normal(columns)
    out = call("rms_norm", {"x": x, "weight": weight, "out": 0 * x}, rows=3, columns=columns, epsilon=0.5)[
        "out"
    ]
    assert out == pytest.approx(x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5) * weight, abs=1e-4)


@pytest.mark.parametrize(("name", "rows"), [("matvec_f16", 1), ("matmul_f16", 70)])
@pytest.mark.parametrize(("outputs", "inner"), [(3, 8), (70, 5000)])
def test_exported_products(call, name, rows, outputs, inner):
    x, weights = normal(rows, inner), normal(outputs, inner, dtype=np.float16)
    buffers = {"x": x, "weights": weights, "out": normal(rows, outputs)}
    out = call(name, buffers, rows=rows, outputs=outputs, inner=inner)["out"]
    assert out == pytest.approx(x.astype(float) @ weights.T, abs=1e-5 * inner)


def test_exported_attention(call):
    queries, (keys, values) = normal(2, 8, 64), normal(2, 2, 64, 2, 64, dtype=np.float16)
    places = {"page_table": [[1, 0]], "sequences": [0, 0], "positions": [4, 100]}
    buffers = {"queries": queries, "keys": keys, "values": values, "out": 0 * queries}
    buffers |= {name: np.array(table, np.int32) for name, table in places.items()}
    sizes = {"tokens": 2, "kv_heads": 2, "pages": 2, "sequence_count": 1, "sequence_pages": 2}
    out = call("attention_w64_g4", buffers, scale=0.125, **sizes)["out"]
    for (token, position), head in itertools.product(enumerate(places["positions"]), range(8)):
        k, v = (cache[::-1, :, head // 4].reshape(128, 64)[: position + 1] for cache in (keys, values))
        assert out[token, head] == pytest.approx(softmax(k @ queries[token, head] * 0.125) @ v, abs=1e-4)


def test_exported_sampling(call):
    logits = normal(2, 1000)
    buffers = {
        "logits": logits,
        "settings": np.zeros((2, 5), np.float32),
        "scratch": np.zeros(2 * 4 * 1040, np.uint8),
    }
    buffers |= {"choice": np.zeros(2, np.int32), "log_probability": normal(2)}
    for name in ("sample_survey", "sample_draw"):
        buffers = call(name, buffers, rows=2, columns=1000)
    assert list(buffers["choice"]) == list(logits.argmax(1))
    assert buffers["log_probability"] == pytest.approx(np.log(softmax(logits).max(1)), abs=1e-4)
