"""Times one AdamW step in Rondo and in PyTorch, from the same weights and batches, and prints a table.

The loss column gives the last loss of each side, and the largest difference between their curves.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Results = dict[tuple[str, str], dict[str, Any]]


def run(library: str, device: str, cases: list[str], seconds: float) -> Results:
    command = [sys.executable, str(Path(__file__).with_name("measure.py")), device, str(seconds), *cases]
    environment = os.environ | {"RONDO_BENCHMARK_LIBRARY": library}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return {(line["task"], line["mode"]): line for line in map(json.loads, output.splitlines())}


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def report(device: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    difference = max(abs(a - b) for a, b in zip(ours["losses"], theirs["losses"], strict=True))
    memory = ""
    if ours["task"] == "gpt2" and "peak_bytes" in ours:
        memory = " / ".join(f"{side['peak_bytes'] / 2**30:.1f}" for side in (ours, theirs))
    row(
        ours["task"],
        f"{device}, {ours['mode']}",
        f"{ours['seconds'] * 1e3:.3f}",
        f"{theirs['seconds'] * 1e3:.3f} ({theirs['mode']})",
        f"{theirs['seconds'] / ours['seconds']:.2f}",
        f"{ours['losses'][-1]:.4f} / {theirs['losses'][-1]:.4f}, {difference:.0e}",
        memory,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+", help="cpu, or GPUs as Rondo names them: cuda:0 vulkan:0")
    parser.add_argument("--tasks", default="mlp,cnn,gpt2")
    parser.add_argument("--seconds", type=float, default=1, help="of timing for each figure")
    options = parser.parse_args()

    row("Model", "Rondo on", "Rondo, ms", "PyTorch, ms", "Speed-up", "Loss", "Peak GiB")
    row(*["---"] * 7)
    peers: dict[str, Results] = {}
    for device in options.devices:
        peer = "cpu" if device == "cpu" else "cuda"
        tasks = [task for task in options.tasks.split(",") if task != "gpt2" or peer == "cuda"]
        if peer not in peers:
            graphs = [f"{task}:graph" for task in tasks if task != "gpt2" and peer == "cuda"]
            peers[peer] = run("torch", peer, [f"{task}:eager" for task in tasks] + graphs, options.seconds)
        cases = ["mlp:eager"] * ("mlp" in tasks) + [f"{task}:compiled" for task in tasks]
        for (task, mode), ours in run("rondo", device, cases, options.seconds).items():
            report(device, ours, peers[peer][task, "eager"])
            if mode == "compiled" and device.startswith("cuda") and (task, "graph") in peers[peer]:
                report(device, ours, peers[peer][task, "graph"])


if __name__ == "__main__":
    main()
