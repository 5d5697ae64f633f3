"""Runs llama.cpp's programs, with all of their output."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

# They print results from a logging thread, and exit without waiting for it. This library, once preloaded, waits.
FLUSH_AT_EXIT = """
struct common_log;
[[gnu::weak]] common_log* common_log_main();
[[gnu::weak]] void common_log_pause(common_log*);
[[gnu::destructor]] static void flush() {
  if (common_log_main && common_log_pause) common_log_pause(common_log_main());
}
"""


@functools.cache
def flusher_folder():
    folder = tempfile.TemporaryDirectory()
    command = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", Path(folder.name) / "flush.so"]
    subprocess.run(command, input=FLUSH_AT_EXIT, text=True, check=True)
    return folder


def run_llama_cpp(llama_cpp, tool, *arguments, with_stderr=True):
    env = os.environ | {"LD_PRELOAD": str(Path(flusher_folder().name) / "flush.so")}
    result = subprocess.run(
        [llama_cpp / tool, *map(str, arguments)], env=env, capture_output=True, check=False
    )
    output = (result.stdout + result.stderr).decode(errors="replace")
    assert result.returncode == 0, output
    return output if with_stderr else result.stdout.decode()


def llama_cpp_perplexity(llama_cpp, model, text_file, context, *more):
    options = ("-c", context, "-b", context, "--device", "none", "--no-escape", "--no-warmup")
    output = run_llama_cpp(llama_cpp, "llama-perplexity", "-m", model, "-f", text_file, *options, *more)
    estimate = re.search(r"Final estimate: PPL = ([\d.]+)", output)
    assert estimate, output
    return float(estimate[1])
