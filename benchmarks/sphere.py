"""Prints the sphere's table of speeds: what bench_sphere measures, with ducc0 beside the CPU's round trips.

ducc0 runs on the same grid and threads, into arrays that it reuses, and the faster of its f32 and f64 counts.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def ducc0_seconds(lmax: int, threads: int, precision: str) -> float:
    import ducc0
    import numpy as np

    nlat, nphi = 2 * (lmax + 1), 1 << (4 * lmax).bit_length()
    pairs = np.random.default_rng(0).standard_normal((1, (lmax + 1) * (lmax + 2))).astype(precision)
    spectrum = pairs.view(np.result_type(precision, np.complex64))
    field, result = np.zeros((1, nlat, nphi), precision), np.zeros_like(spectrum)
    options = {"spin": 0, "lmax": lmax, "geometry": "GL", "nthreads": threads}
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.5:
        start = time.perf_counter()
        ducc0.sht.synthesis_2d(alm=spectrum, map=field, **options)
        ducc0.sht.analysis_2d(map=field, alm=result, **options)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lmax", nargs="*", help="by default 63, 127, 255, 511 and 1023")
    parser.add_argument("--device", default=os.environ.get("RONDO_DEVICE", "auto"))
    parser.add_argument("--threads", type=int)
    parser.add_argument("--program", default=Path(__file__).parents[1] / "build" / "bin" / "bench_sphere")
    args = parser.parse_args()

    command = [args.program, *args.lmax, *(["--threads", str(args.threads)] if args.threads else [])]
    variables = {**os.environ, "RONDO_DEVICE": args.device}
    ours = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=False)
    on_cpu = re.search(r"threads: (\d+)", ours.stdout)
    for line in ours.stdout.splitlines():
        trip = re.match(r"round trip +lmax +(\d+) +([\d.]+) us", line)
        if on_cpu and trip:
            seconds, precision = min(
                (ducc0_seconds(int(trip[1]), int(on_cpu[1]), precision), precision)
                for precision in ("float32", "float64")
            )
            line += f"  ducc0 {seconds * 1e6:9.1f} us in {precision}: {seconds * 1e6 / float(trip[2]):.1f}x"
        print(line, flush=True)
    return ours.returncode


if __name__ == "__main__":
    sys.exit(main())
