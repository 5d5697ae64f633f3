"""Jobs under a real Open MPI."""

import shutil

import pytest


def mpirun_command(*ranks):
    """The command line that starts a rank for each of these commands. Without Open MPI, the test is skipped."""
    if not shutil.which("mpirun"):
        pytest.skip("Open MPI's mpirun is missing")
    words = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]
    for command in ranks:
        words += ["-n", "1", *map(str, command), ":"]
    return words[:-1]
