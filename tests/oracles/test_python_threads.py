"""How the Python package shares the runtime with threads and signals."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import rondo


def test_threads_share_the_runtime(one_device):
    def work(number):
        total = rondo.zeros(64)
        add = rondo.compile(lambda x: total.add_(x).sum())
        for i in range(1, 100):
            x = rondo.full((64,), float(number), requires_grad=True)
            x.square().sum().backward()
            assert add(x.grad).item() == 128 * number * i

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_long_run_releases_the_gil_and_answers_ctrl_c(one_device):
    count = rondo.zeros(())
    step = rondo.compile(lambda: count.add_(1))
    step()
    doomed = [count + 1]

    def interrupt():
        doomed.clear()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, interrupt).start()
            step.run(10**15)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert count.item() >= 1 and not doomed


def test_a_busy_daemon_thread_neither_starves_the_others_nor_spoils_the_exit(one_device):
    script = """
import threading, rondo
count = rondo.zeros(())
step = rondo.compile(lambda: count.add_(1))
threading.Thread(target=step.run, args=(10**15,), daemon=True).start()
while count.item() < 100:
    pass
"""
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "RONDO_DEVICE": str(one_device)}
    subprocess.run([sys.executable, "-c", script], env=variables, timeout=120, check=True)
