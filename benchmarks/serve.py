"""Times `rondo serve` and llama-server under one load, in one run.

    serve.py --llama-cpp DIR llama-1b-q4_k_m.gguf llama-8b-q4_k_m.gguf
    serve.py --tests schema,speculation SmolLM2-135M-Instruct.gguf

load         Total tokens a second, and the 99th percentile of the time to the first token, with each number of
             clients. Each sends its own 128 tokens and takes 256. Rondo against llama-server.
stream       One stream's decoding against `rondo bench`.
schema       Decoding under a JSON Schema against unconstrained decoding.
speculation  N-gram speculation against none, on text that repeats the prompt.

The last two need real weights. Decoding is greedy, and every figure is the best of the repeats, after a warm-up.
An idle GPU's clocks can take the first repeat to rise, so use at least two.
Speculation is off in the other tests, since random weights repeat themselves.
"""

import argparse
import contextlib
import http.client
import json
import math
import os
import random
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from load import PATIENCE_S, Answer, Body, stream_all

TESTS = ("load", "stream", "schema", "speculation")
RONDO, LLAMA = "rondo", "llama-server"
PROMPT_TOKENS, WARM_UP_TOKENS, CONTEXT = 128, 12, 1024

PERSON = {
    "name": {"type": "string", "maxLength": 40},
    "age": {"type": "integer"},
    "city": {"type": "string", "maxLength": 40},
    "role": {"enum": ["teacher", "doctor", "engineer"]},
    "active": {"type": "boolean"},
}
# Too long to finish, so that the answer has as many tokens as the unconstrained one.
PEOPLE = {
    "type": "array",
    "items": {"type": "object", "properties": PERSON, "required": [*PERSON], "additionalProperties": False},
    "minItems": 30,
}
ASK_FOR_PEOPLE = (
    "List 30 people as a JSON array, each with a name, an age, a city, a role and whether active."
)

PASSAGE = """\
The lighthouse at the northern cape was finished in the autumn after the great storm. Its first keeper, a retired \
carpenter, brought two goats, a barrel of salted herring and a clock that ran eleven minutes fast. Every evening he \
climbed one hundred and forty steps, trimmed the wick, polished the brass and wrote the weather in a green notebook. \
Supplies came by boat on alternate Thursdays, unless fog closed the channel. In the second winter a Danish schooner \
lost her rudder near the outer reef, and he rowed out alone to guide the crew ashore. They stayed for nine days, mended \
his roof and taught him a card game whose rules nobody has since been able to explain. His daughter took over the post \
when his knees gave out. She replaced the oil lamp with an electric one, planted potatoes behind the boathouse and began \
to count the migrating geese, a record that biologists still consult. After the war, the ministry proposed closing the \
station to save money, but fishermen from five villages signed a petition and delivered it by hand to the capital. \
Today the light runs by itself, powered by a small turbine. Visitors may walk there at low tide, provided that they \
wear sturdy boots, keep their dogs on a lead and return before the water covers the causeway. The notebooks, forty-three \
volumes in all, are kept in the town library beside the famous clock, which has never been corrected."""
COPY_PROMPT = f"Original:\n{PASSAGE}\n\nExact copy:\n{PASSAGE[: PASSAGE.index(' in the autumn')]}"

Figures = dict[str, float]  # By what was measured.


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as client:
        try:
            client.request("GET", "/health")
            return client.getresponse().status == 200
        except ConnectionError:
            return False


def percentile_99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


class Trial:
    """One model's tests."""

    def __init__(self, options: argparse.Namespace, model: Path) -> None:
        self.options, self.model = options, model
        self.rondo_flags: list[object] = ["--device", options.device]
        if options.threads:
            self.rondo_flags += ["--threads", options.threads]

    def command(self, server: str, speculates: bool) -> list[object]:
        options = self.options
        slots = options.slots
        if server == RONDO:
            flags = ["--parallel", slots, "--context", CONTEXT, *([] if speculates else ["--no-speculation"])]
            return [options.rondo, "serve", self.model, *flags, *self.rondo_flags, *options.rondo_flags]
        return [
            *(options.llama_cpp / LLAMA, "-m", self.model, "-np", slots, "-c", slots * CONTEXT, "-fa", "on"),
            *("-ngl", 0 if options.device == "cpu" else 999, "--fit", "off"),
            *("--cache-ram", 0),  # Saving prompts that never come again would only slow it.
            *("--spec-type", "ngram-simple" if speculates else "none"),
            *(["-t", options.threads] if options.threads else []),
            *options.llama_flags,
        ]

    @contextlib.contextmanager
    def serving(self, server: str, speculates: bool = False) -> Iterator[int]:
        port, start = free_port(), time.perf_counter()
        words = [str(word) for word in (*self.command(server, speculates), "--port", port)]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                while not is_healthy(port):
                    if process.poll() is not None or time.perf_counter() > start + PATIENCE_S:
                        raise RuntimeError("it did not start")
                    time.sleep(0.05)
                note(f"{server} is ready after {time.perf_counter() - start:.1f} s")
                yield port
            except (RuntimeError, OSError, http.client.HTTPException) as error:
                log.seek(0)
                sys.exit(f"{shlex.join(words)}: {error}\n{log.read()[-2000:]}")
            finally:
                process.kill()
                process.wait()

    def repeat(self, port: int, route: str, body: Body, clients: int = 1) -> list[list[Answer]]:
        """Without a prompt in the body, each request gets its own, and the same for every server."""
        runs = []
        for run, tokens in enumerate([WARM_UP_TOKENS] + [self.options.tokens] * self.options.repeats):
            bodies = [{**body, "max_tokens": tokens, "temperature": 0} for _ in range(clients)]
            for client, request in enumerate(bodies):
                if not request.keys() & {"prompt", "messages"}:
                    generator = random.Random(f"{clients} {run} {client}")
                    request["prompt"] = generator.choices(range(300, 1000), k=PROMPT_TOKENS)
            runs.append(stream_all(port, route, bodies))
            if counts := {answer.tokens for answer in runs[-1]} - {tokens}:
                raise RuntimeError(f"it gave {min(counts)} tokens instead of {tokens}")
        return runs[1:]

    def fastest(self, port: int, route: str, body: Body) -> Answer:
        return max((run[0] for run in self.repeat(port, route, body)), key=lambda answer: answer.decode_speed)

    def copy_passage(self, port: int) -> float:
        answer = self.fastest(port, "/v1/completions", {"prompt": COPY_PROMPT, "ignore_eos": True})
        copied = os.path.commonprefix([answer.text, PASSAGE[PASSAGE.index(" in the autumn") :]])
        note(f"the first {len(copied) / len(answer.text):.0%} of the answer copy the prompt")
        return answer.decode_speed

    def without_speculation(self, server: str, port: int) -> Iterator[tuple[str, float]]:
        tests = self.options.tests
        counts = set(self.options.clients if "load" in tests else [])
        for clients in sorted(counts | {1} if "stream" in tests else counts):
            runs = self.repeat(port, "/v1/completions", {"ignore_eos": True}, clients)
            seconds = min(max(answer.last_token_s for answer in run) for run in runs)
            yield f"total {clients}", clients * self.options.tokens / seconds
            waits = [percentile_99([answer.first_token_s for answer in run]) for run in runs]
            yield f"first {clients}", 1e3 * min(waits)
            if clients == 1 and server == RONDO:
                yield "stream", max(run[0].decode_speed for run in runs)
        if "schema" in tests:
            chat: Body = {"messages": [{"role": "user", "content": ASK_FOR_PEOPLE}]}
            schema = {"type": "json_schema", "json_schema": {"name": "people", "schema": PEOPLE}}
            for name, extra in (("free", {"ignore_eos": True}), ("schema", {"response_format": schema})):
                yield name, self.fastest(port, "/v1/chat/completions", chat | extra).decode_speed
        if "speculation" in tests:
            yield "copy", self.copy_passage(port)

    def measure(self, server: str) -> Figures:
        figures: Figures = {}
        with self.serving(server) as port:
            for name, figure in self.without_speculation(server, port):
                note(f"{self.model.stem}, {server}, {name}: {figure:,.1f}")
                figures[name] = figure
        if "speculation" in self.options.tests:
            with self.serving(server, speculates=True) as port:
                figures["speculation"] = self.copy_passage(port)
        if "stream" in self.options.tests and server == RONDO:
            sizes = ["-p", 0, "-n", self.options.tokens, "-d", PROMPT_TOKENS, "-r", self.options.repeats]
            command = [self.options.rondo, "bench", self.model, "--json", *sizes, *self.rondo_flags]
            report = subprocess.check_output([str(word) for word in command])
            figures["bench"] = json.loads(report)["runs"][0]["decode"]
        return figures

    def rows(self) -> Iterator[list[str]]:
        figures = {server: self.measure(server) for server in self.options.servers}
        ours, theirs = figures.get(RONDO, {}), figures.get(LLAMA, {})
        for kind, title in (("total", "Total tokens/s"), ("first", "First token, 99th percentile, ms")):
            for clients in self.options.clients if "load" in self.options.tests else []:
                key, who = f"{kind} {clients}", f"{clients} client{'s' * (clients > 1)}"
                yield self.row(f"{title}, {who}: rondo against llama-server", ours.get(key), theirs.get(key))
        for server, own in figures.items():
            for title, measured, against in (
                ("one stream against `rondo bench`", "stream", "bench"),
                ("JSON Schema against unconstrained", "schema", "free"),
                ("speculation against none", "speculation", "copy"),
            ):
                if against in own:
                    yield self.row(f"Tokens/s of {server}: {title}", own[measured], own[against])

    def row(self, title: str, measured: float | None, against: float | None) -> list[str]:
        cells = ["" if figure is None else f"{figure:,.1f}" for figure in (measured, against)]
        return [self.model.stem, title, *cells, f"{measured / against:.2f}" if measured and against else ""]


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files")
    parser.add_argument("--tests", default="load,stream", help=f"of {','.join(TESTS)} (default: %(default)s)")
    parser.add_argument("--servers", help=f"of {RONDO},{LLAMA} (default: both, given --llama-cpp)")
    parser.add_argument("--clients", default="1,8,32", help="(default: %(default)s)")
    parser.add_argument("--slots", type=int, default=32, help="sequences that a server runs at once")
    parser.add_argument("--tokens", type=int, default=256, help="in each answer")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rondo", type=Path, default=Path(__file__).parents[1] / "build/bin/rondo")
    parser.add_argument("--llama-cpp", type=Path, help="the folder of llama-server")
    for name in ("rondo", "llama"):
        parser.add_argument(
            f"--{name}-flags", type=shlex.split, default=[], help="more flags for that server"
        )
    options = parser.parse_args()
    options.tests = options.tests.split(",")
    options.servers = (
        options.servers.split(",") if options.servers else [RONDO, LLAMA][: 1 + bool(options.llama_cpp)]
    )
    options.clients = [int(count) for count in options.clients.split(",")]
    if unknown := {*options.tests} - {*TESTS} | {*options.servers} - {RONDO, LLAMA}:
        parser.error(f"there is no test or server named {min(unknown)}")
    if LLAMA in options.servers and not options.llama_cpp:
        parser.error("llama-server needs --llama-cpp")
    if min(*options.clients, options.repeats, options.tokens) < 1:
        parser.error("clients, repeats and tokens must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    print("| File | Test | Measured | Against | Ratio |\n|---|---|---|---|---|", flush=True)
    for model in options.models:
        for cells in Trial(options, model).rows():
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
