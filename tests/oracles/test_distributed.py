"""Data-parallel training under a real Open MPI."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rondo
from mpirun import mpirun_command

TRAIN = Path(__file__).parent / "ranks/train.py"


def launch(ranks, *arguments, device="cpu", **variables):
    """Without a count of ranks, Python runs alone."""
    environment = {"PYTHONPATH": str(Path(rondo.__file__).parents[1]), "RONDO_DEVICE": device, **variables}
    python = [sys.executable, *map(str, arguments)]
    command = mpirun_command(*[python] * ranks) if ranks else python
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def trained(folder, ranks, *options, device="cpu"):
    result = launch(ranks, TRAIN, folder, *options, device=device)
    assert result.returncode == 0, result.stderr
    return [np.load(folder / f"{rank}.npz") for rank in range(ranks or 1)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("alone"), None)[0]


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_match_one_process_on_the_whole_batch(ranks, alone, tmp_path):
    results = trained(tmp_path, ranks)
    for way in ("eager", "compiled", "accumulated", "from the loss"):
        np.testing.assert_allclose(results[0][way], alone[way], atol=2e-6, err_msg=way)
        assert all(np.array_equal(other[way], results[0][way]) for other in results), way
    last, total = ranks - 1, sum(range(ranks))
    expected = [[total, -total], [0, -last], [last, 0], [last, -last]] + [[r, -r] for r in range(ranks)]
    for result in results:
        assert result["collectives"].tolist() == result["compiled collectives"].tolist() == expected


def test_a_gpus_plan_stops_for_the_other_ranks(tmp_path):
    device = os.environ.get("RONDO_DEVICE") or "vulkan"
    together = trained(tmp_path, 2, "brief", device=device)[1]["compiled"]
    np.testing.assert_allclose(together, trained(tmp_path, None, "brief")[0]["compiled"], atol=2e-5)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("raise ValueError('bad batch')", "bad batch"),
        ("sys.exit(0)", "rank 1 has ended"),
        ("dist.all_reduce(rondo.ones(5))", "called all_reduce (sum) on 20 bytes of f32"),
    ],
)
def test_a_rank_that_dies_or_strays_ends_the_job_with_an_error(fault, message):
    script = f"""import os, sys, rondo, rondo.distributed as dist
dist.barrier()
if dist.get_rank() == 1: {fault}
dist.all_reduce(rondo.ones(3))
print("finished")"""
    result = launch(2, "-c", script)
    assert result.returncode != 0
    assert message in result.stdout + result.stderr
    assert "finished" not in result.stdout


def test_another_launcher_is_refused():
    result = launch(None, "-c", "import rondo; rondo.distributed.init_process_group()", WORLD_SIZE="2")
    assert "WORLD_SIZE says that another launcher started this process" in result.stderr


def test_the_sampler_gives_every_rank_equally_many():
    def shares(**options):
        return [list(rondo.utils.data.DistributedSampler(range(7), 3, r, False, **options)) for r in range(3)]

    assert shares() == [[0, 3, 6], [1, 4, 0], [2, 5, 1]]
    assert shares(drop_last=True) == [[0, 3], [1, 4], [2, 5]]
