"""Times Rondo and llama.cpp in one run, and prints their speeds, ratios and shares of memory bandwidth.

    compare.py --llama-cpp DIR --device vulkan --bandwidth 3350
    compare.py --llama-cpp DIR --device cpu --threads 2 --depths 0 smollm2-q8_0.gguf
    compare.py --device cuda --bandwidth 3350

Without --llama-cpp, it compares with recorded figures. Without files, it makes and uses the four of synthetic.py. Every figure is the best of the repeats.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import synthetic

PREFILL, DECODE = 512, 128
START_PROMPT = "The sky is blue because the air scatters short waves of light"
START_CONTEXT = 4096

# llama.cpp v0.9.0 through CUDA on an H100 80GB HBM3: decode at depths 0 and 4096, and prefill.
RECORDED = {
    "qwen3-0.6b-q8_0": (712, 612, 47959),
    "llama-1b-q4_k_m": (865, 790, 37685),
    "llama2-7b-q4_0": (324, 261, 12040),
    "llama-8b-q4_k_m": (262, 243, 10185),
}

Speeds = dict[tuple[str, int], float]  # By test and depth.


def run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def recorded_speeds(model: Path, ours: Any) -> Speeds:
    if (
        not ours["device"].startswith("cuda")
        or "H100" not in ours["device_name"]
        or model.stem not in RECORDED
    ):
        sys.exit(
            "give --llama-cpp: figures are recorded only for the synthetic files, through CUDA on an H100"
        )
    return dict(zip([("decode", 0), ("decode", 4096), ("prefill", 0)], RECORDED[model.stem], strict=True))


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.sizes = ["-p", PREFILL, "-n", DECODE, "-r", options.repeats]
        self.ours: list[object] = ["--device", options.device]
        self.theirs: list[object] = ["-ngl", 0 if options.device == "cpu" else 999]
        if options.threads:
            self.ours += ["--threads", options.threads]
            self.theirs += ["-t", options.threads]

    def bench_rondo(self, model: Path) -> Any:
        tests = ["-d", self.options.depths, *self.sizes]
        return json.loads(run(self.options.rondo, "bench", model, "--json", *tests, *self.ours))

    def bench_llama_cpp(self, model: Path) -> Speeds:
        """With flash attention on a GPU. On a CPU either form may win, so it takes the better."""
        on_cpu = self.options.device == "cpu"
        # An idle GPU's clocks take over half a second of work to rise, so two more rounds come first.
        depths = self.options.depths if on_cpu else f"0,0,{self.options.depths}"
        tests = ["-fa", "0,1" if on_cpu else "1", "-d", depths, *self.sizes]
        program = self.options.llama_cpp / "llama-bench"
        speeds: Speeds = {}
        for line in run(program, "-m", model, "-o", "jsonl", *tests, *self.theirs).splitlines():
            result = json.loads(line)
            key = ("prefill" if result["n_prompt"] else "decode", result["n_depth"])
            speeds[key] = max(speeds.get(key, 0), *result["samples_ts"])
        return speeds

    def speed_rows(self, model: Path) -> None:
        ours = self.bench_rondo(model)
        theirs = self.bench_llama_cpp(model) if self.options.llama_cpp else recorded_speeds(model, ours)
        for test in ("decode", "prefill"):
            for result in ours["runs"]:
                if (test, result["depth"]) not in theirs:
                    row(model.stem, f"{test}, depth {result['depth']}", f"{result[test]:,.0f}", "", "", "")
                    continue
                speeds = result[test], theirs[test, result["depth"]]
                shares = ""
                if test == "decode":
                    rates = [speed * result["bytes_per_token"] / 1e9 for speed in speeds]
                    peak = self.options.bandwidth
                    shares = " / ".join(
                        f"{rate / peak:.0%}" if peak else f"{rate:.1f} GB/s" for rate in rates
                    )
                row(
                    model.stem,
                    f"{test}, depth {result['depth']}",
                    *(f"{speed:,.0f}" for speed in speeds),
                    f"{speeds[0] / speeds[1]:.2f}",
                    shares,
                )
        last = ours["runs"][-1]
        memory = last["memory"]
        extra = memory["other"] / (memory["weights"] + memory["kv_cache"])
        print(
            f"{model.stem} on {ours['device_name']}: {last['dispatches']} dispatches a token, "
            f"{extra:.1%} of memory beyond weights and cache",
            file=sys.stderr,
        )

    def start_row(self, model: Path) -> None:
        """From starting the program until it has left. A second token makes it prepare to decode, too."""
        options = self.options
        prompt = ["--raw", "-n", 2, "--context", START_CONTEXT, START_PROMPT]
        their_prompt = ["-no-cnv", "-n", 2, "-c", START_CONTEXT, "-p", START_PROMPT, "--no-warmup"]
        commands = [
            [options.rondo, "run", model, *prompt, *self.ours],
            [
                options.llama_cpp / "llama-completion",
                "-m",
                model,
                *their_prompt,
                "--fit",
                "off",
                *self.theirs,
            ],
        ]
        best = [math.inf, math.inf]
        for _ in range(3):
            for side, command in enumerate(commands):
                start = time.perf_counter()
                run(*command)
                best[side] = min(best[side], time.perf_counter() - start)
        row(
            model.stem,
            "first token",
            *(f"{seconds:.2f} s" for seconds in best),
            f"{best[1] / best[0]:.2f}",
            "",
        )


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def synthetic_models(folder: Path, models: dict[str, synthetic.Model]) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.gguf" for name in models]
    missing = [path for path in paths if not path.exists()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda path: synthetic.write(models[path.stem], path), missing))
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="GGUF files")
    parser.add_argument("--llama-cpp", type=Path, help="the folder of llama-bench and llama-completion")
    parser.add_argument("--rondo", type=Path, default=Path(__file__).parents[1] / "build/bin/rondo")
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--depths", default="0,4096")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--bandwidth", type=float, help="the device's peak, in GB/s")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir()) / "rondo-synthetic",
        help="where the synthetic files (10 GB) are kept",
    )
    parser.add_argument(
        "--architectures",
        action="store_true",
        help="use a synthetic file of each further architecture instead (45 GB)",
    )
    options = parser.parse_args()

    contest = Contest(options)
    shapes = synthetic.ARCHITECTURES if options.architectures else synthetic.MODELS
    models = options.models or synthetic_models(options.folder, shapes)
    row("File", "Test", "Rondo", "llama.cpp", "Speed-up", "Bandwidth")
    row(*["---"] * 6)
    for model in models:
        contest.speed_rows(model)
        if options.llama_cpp:
            contest.start_row(model)


if __name__ == "__main__":
    main()
