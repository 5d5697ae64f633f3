"""A model over several devices, or over the ranks of mpirun, answers as it does on one."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from model_architectures import ARCHITECTURES
from model_oracle import CPU, GREEDY, PROMPT, PROSE, answer, assert_matches
from mpirun import mpirun_command
from saved_models import model_saver, save_adapter

MODELS = ARCHITECTURES | {"llama": ("llama", {"num_hidden_layers": 3})}
GPU = os.environ.get("RONDO_DEVICE", "vulkan").replace("cpu", "vulkan")
SHORT = ("--raw", "-n", 12, *GREEDY, "--json")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return model_saver(tmp_path_factory, MODELS)


@pytest.fixture(scope="module")
def job(bin_dir):
    """job(arguments, ...) starts a rank of `rondo` with each."""
    started = []

    def start(*ranks):
        command = mpirun_command(*([bin_dir / "rondo", *arguments] for arguments in ranks))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.terminate()


def finished(process, stdin="", succeeds=True):
    output, errors = process.communicate(stdin, timeout=300)
    assert (process.returncode == 0) == succeeds, errors
    return output, errors


def results_of(output):
    result = json.loads(output)
    return result["tokens"], result["logprobs"]


@pytest.mark.parametrize("name", ["gemma3", "gpt2", "gpt-oss", "lfm2moe", "qwen35"])
def test_two_ranks_give_the_same_bits(rondo, job, saved, name):
    command = ("run", saved(name)[0], *SHORT, *CPU)
    output, errors = finished(job(*[(*command, "--split", "1,1")] * 2), stdin=PROMPT)
    assert results_of(output) == results_of(rondo(*command, stdin=PROMPT).stdout)
    assert re.search(r"rank 1, .*: [1-9] layer", errors)
    assert errors.count("Device:") == 1


def test_three_ranks_with_an_adapter_score_the_same(rondo, job, saved, tmp_path):
    folder, _, reference = saved("llama")
    save_adapter(tmp_path, reference)
    (tmp_path / "text").write_text(PROSE[:1500])
    command = ("perplexity", folder, tmp_path / "text", "--context", 200, "--lora", tmp_path, "--json", *CPU)
    output, errors = finished(job(*[(*command, "--memory-limit", "1GiB")] * 3))
    assert output == rondo(*command).stdout
    assert errors.count(": 1 layer,") == 3


def test_ranks_load_one_model_after_another(job, saved):
    command = ("bench", saved("llama")[0], "-p", "8,16", "-n", 2, "-r", 1, "--split", "1,1", *CPU)
    output, errors = finished(job(command, command))
    assert output.count("Prefill") == 2
    assert errors.count("rank 1") > 1


def test_a_failure_on_any_rank_ends_all_and_is_reported_once(job, saved, tmp_path):
    folder = saved("llama")[0]
    good = ("run", folder, PROMPT, *SHORT, *CPU)
    for first, second, message in [
        (good, ("run", tmp_path / "absent.gguf"), r"rank 1: .*absent\.gguf"),
        (good, ("run", folder, "--device", "abacus"), "rank 1: unknown device 'abacus'"),
        (good, (*good, "--quantize", "q8_0"), "rank 1: .* is not rank 0's model"),
        (("run", folder, *CPU), good, "there is no prompt"),
        ((*good, "--memory-limit", "1MiB"), good, r"needs .* rank 0, .* has 1\.0 MiB free and rank 1"),
    ]:
        output, errors = finished(job(first, second), succeeds=False)
        assert output == ""
        assert len(re.findall(message, errors)) == 1, errors


@pytest.mark.parametrize("rank", [0, 1])
def test_an_interrupt_on_any_rank_ends_all(job, saved, rank):
    command = ("bench", saved("llama")[0], "-p", 0, "-r", 10**7, "--split", "1,1", *CPU)
    process = job(command, command)
    assert any("rank 1" in line for line in process.stderr)
    children = Path(f"/proc/{process.pid}/task").glob("*/children")
    ranks = sorted(int(pid) for path in children for pid in path.read_text().split())
    os.kill(ranks[rank], signal.SIGINT)
    finished(process, succeeds=False)
    assert len(ranks) == 2


def test_a_gpu_and_the_cpu_share_an_adapted_model(rondo, saved, tmp_path):
    folder, _, reference = saved("llama")
    adapted = save_adapter(tmp_path, reference)
    options = ("--lora", tmp_path, "--device", f"{GPU},cpu", "--split", "1,2", "--threads", 1)
    result = rondo("run", folder, PROMPT, *SHORT, *options)
    assert_matches(adapted, json.loads(result.stdout), 12)
    assert re.search(r"\(cpu\): 2 layers", result.stderr)


@pytest.mark.parametrize("name", ["gpt-oss", "lfm2moe"])
def test_experts_on_the_cpu(rondo, saved, name):
    folder, _, reference = saved(name)
    options = ("--device", GPU, "--gpu-layers", 2, "--cpu-experts", "all", "--threads", 1)
    result = rondo("run", folder, PROMPT, *SHORT, *options)
    assert_matches(reference, json.loads(result.stdout), 12)
    assert "the experts of 2 layers" in result.stderr


def test_mlps_stream_to_a_gpu_for_a_prompt(rondo, saved):
    command = ("run", saved("llama")[0], PROMPT, "--raw", "-n", 1, *GREEDY, "--json", "--quantize", "q8_0")
    whole = results_of(rondo(*command, "--device", GPU).stdout)
    result = rondo(*command, "--device", GPU, "--cpu-mlps", 2, env={"RONDO_DEBUG": 3})
    assert "MLP from the CPU" in result.stderr
    assert results_of(result.stdout) == (whole[0], pytest.approx(whole[1], abs=1e-4))


def test_what_does_not_fit_runs_on_the_cpu(rondo, saved):
    folder, _, reference = saved("llama")
    result = rondo("run", folder, PROMPT, *SHORT, "--device", GPU, "--memory-limit", "1MB", "--threads", 1)
    assert_matches(reference, json.loads(result.stdout), 12)
    assert "does not fit in free memory" in result.stderr


def test_the_environment_and_python_take_lists(rondo, saved):
    from rondo import LanguageModel

    folder = saved("llama")[0]
    expected = answer(rondo, folder, PROMPT, "--raw", "-n", 4, *GREEDY, *CPU)["tokens"]
    result = rondo("run", folder, PROMPT, *SHORT, "--split", "0,1", env={"RONDO_DEVICE": f"{GPU}, cpu"})
    assert json.loads(result.stdout)["tokens"][:4] == expected
    assert LanguageModel(folder, ["cpu"]).generate(PROMPT, max_tokens=4, temperature=0).tokens == expected
    for devices in ("cpu, cpu", ["cpu", "cpu"]):
        with pytest.raises(RuntimeError, match="cpu is named twice"):
            LanguageModel(folder, devices)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--memory-limit", "6"), 2, "expected a size such as"),
        (("--memory-limit", "6GX"), 2, "expected a size such as"),
        (("--split", "1,,2"), 2, "expected numbers such as"),
        (("--split", "nan"), 2, "expected numbers such as"),
        (("--split", "1", "--gpu-layers", "1"), 2, "excludes"),
        (("--gpu-layers", "-1"), 2, "expected a whole number"),
        (("--device", "cpu,"), 1, "unknown device ''"),
        (("--device", "cpu", "--split", "1,1"), 1, "2 shares, but there are 1 devices"),
        (("--device", GPU, "--gpu-layers", "all", "--memory-limit", "1MiB"), 1, "3 layers should be on GPUs"),
    ],
)
def test_bad_options_are_named(rondo, saved, options, status, message):
    assert message in rondo("run", saved("llama")[0], PROMPT, *options, status=status).stderr
