"""rondo.js and the exported pages, on headless Chromium's software WebGPU, against native runs on the CPU.

Set RONDO_SCREENSHOTS to a folder to keep a picture of each page.
"""

import functools
import http.server
import importlib
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import rondo as ro
from manual.pages import samples
from playwright.sync_api import expect
from saved_file import kernel_sources

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
NO_WEBGPU = "This page needs WebGPU, which this browser lacks or has turned off."

# It takes noise, the time and fresh noise, and has a constant.
DRIVEN = """\
%#param gain = 0.9 [0, 2] Growth each step
%#param dt = 0.25
%#param rounds = 2 [1, 4] Kicks in a step
%#preset still: gain = 0
%#preset busy: rounds = 4
function [U, u] = init(noise, gain)
  u = noise + log(gain + 1);
  U = analys(u);
end
function [U, u] = step(U, gz, t, gain, dt, rounds)
  U = gain * U + analys(0.1 * randn(size(gz)));
  for i = 1:rounds
    U = U + dt * analys(sin(t) * gz);
  end
  u = synth(U);
end
"""


class Site:
    """A folder on a loopback server, and a tab that may load nothing else."""

    def __init__(self, folder, address, page):
        self.folder, self.address, self.page = folder, address, page

    def open(self, path):
        self.page.goto(self.address + path)
        return self.page

    def script(self, body, argument=None):
        """Runs with `load` imported. Typed arrays come back as lists."""
        shutil.copyfile(Path(ro.__file__).with_name("rondo.js"), self.folder / "rondo.js")
        (self.folder / "blank.html").write_text('<link rel="icon" href="data:,">')
        text = self.open("blank.html").evaluate(
            f"""async (argument) => {{
                const {{ load }} = await import("./rondo.js");
                const reason = async (work) => {{ try {{ await work(); }} catch (error) {{ return error.message; }} }};
                const result = await (async () => {{ {body} }})();
                return JSON.stringify(result, (_, x) => (ArrayBuffer.isView(x) ? Array.from(x) : x));
            }}""",
            argument,
        )
        return json.loads(text)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def site(browser, tmp_path, request):
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(QuietHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    address = f"http://127.0.0.1:{server.server_port}/"
    page = browser.new_page(viewport={"width": 1200, "height": 760})
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda asked: asked.url.startswith((address, "data:", "file:")) or problems.append(asked.url),
    )
    yield Site(tmp_path, address, page)
    if folder := os.environ.get("RONDO_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{request.node.name}.png")
    page.close()
    server.shutdown()
    server.server_close()
    assert problems == []


# The module.


def save_mixed(path, targets=("webgpu",)):
    """Returns the function that is saved as "mix"."""
    weight = ro.randn(70, 33)
    total, flags = ro.zeros(3), ro.tensor(np.arange(7, dtype=np.uint8))

    def mix(x, picks, mask):
        scores = (x @ weight).softmax(-1)
        return {
            "scores": scores,
            "best": scores.argmax(-1),
            "bytes": flags[picks],
            "not": ~mask,
            "half": x[0, :3].half(),
        }

    compiled = ro.compile(mix)
    compiled(ro.zeros(5, 70), ro.tensor([0, 1, 2]), ro.tensor([True] * 5))
    count = ro.compile(lambda: total.add_(flags[:3]))
    state = {"total": total, "flags": flags, "inner": flags[1:3]}
    ro.save_programs(
        path, {"mix": compiled, "count": count}, targets=targets, state=state, metadata={"é": "ü"}
    )
    return mix


def test_the_manuals_script_calls_the_manuals_program(site, one_device, monkeypatch):
    monkeypatch.chdir(site.folder)
    (saving,), (calling,) = samples("python", page="docs/web.md"), samples("js")
    names = {}
    exec(saving.text, names)
    (site.folder / "sample.js").write_text(calling.text + "export { shares };")
    shares = site.script('return (await import("./sample.js")).shares;')
    np.testing.assert_allclose(shares, names["score"](ro.tensor([[1.0, 2, 3, 4]]))[0].numpy(), atol=1e-5)


def test_programs_match_and_share_their_state(site, one_device):
    mix = save_mixed(site.folder / "mixed.rondo")
    x = np.random.default_rng(0).normal(size=(5, 70)).astype(np.float32)
    inputs = {"x": x.ravel().tolist(), "picks": [6, 0, 3], "mask": [True, False, False, True, False]}
    results, zeroed, state, metadata = site.script(
        """const file = await load("mixed.rondo");
        const calls = [argument, { ...argument, x: new Float32Array(350) }].map((inputs) => file.call("mix", inputs));
        file.run("count", 1000);
        file.write("flags", [9, 8, 7, 6, 5, 4, 3]);
        file.run("count");
        return [...(await Promise.all(calls)), await file.read("total", "inner"), file.metadata];""",
        inputs,
    )
    for name, expected in mix(ro.tensor(x), ro.tensor(inputs["picks"]), ro.tensor(inputs["mask"])).items():
        np.testing.assert_allclose(results[name], expected.float().numpy().ravel(), atol=1e-5, err_msg=name)
    np.testing.assert_allclose(zeroed["scores"], 1 / 33, rtol=1e-6)
    assert state == {"total": [9, 1008, 2007], "inner": [8, 7]}
    assert metadata == {"é": "ü"}


def test_constants_may_be_infinite_or_overflow(site, one_device):
    def extremes(x):
        def full(value, dtype=ro.float32):
            return ro.full((4,), value, dtype=dtype)

        return {
            "masked": x.masked_fill(x < 0, -np.inf).softmax(0),
            "nan": ro.where(x < 0, np.nan, x).isnan(),
            "log": x > full(0).log(),
            "domain": ro.stack([x.log(), x.sqrt(), x.rsqrt(), (x / 0).log(), x.log1p(), x**0.3]).nan_to_num(
                -7, 8, -9
            ),
            "product": x < full(3e38) * full(3e38),
            "shift": x.int() + (full(3, ro.int32) << full(31, ro.int32)),
        }

    x = ro.tensor([1.0, -2, 3, 0])
    compiled = ro.compile(extremes)
    expected = compiled(x)
    compiled.save(site.folder / "extremes.rondo", targets=["webgpu"])
    results = site.script("return (await load('extremes.rondo')).call('main', { x: argument });", x.tolist())
    for name, value in expected.items():  # WGSL allows a logarithm near 0 an error of 2**-21.
        np.testing.assert_allclose(results[name], value.numpy().ravel(), rtol=1e-6, atol=2**-21, err_msg=name)


def test_a_gpu_gets_the_unrolled_kernels(site, one_device):
    save_mixed(site.folder / "mixed.rondo")
    runs = site.script(
        """const runs = [];
        for (const isFallbackAdapter of [true, false]) {
            const device = await (await navigator.gpu.requestAdapter()).requestDevice();
            Object.defineProperty(device, "adapterInfo", { value: { isFallbackAdapter } });
            const sources = [];
            const create = device.createShaderModule.bind(device);
            device.createShaderModule = (module) => (sources.push(module.code), create(module));
            const x = Array.from({ length: 350 }, (_, i) => Math.sin(i));
            const file = await load("mixed.rondo", { device });
            const { scores } = await file.call("mix", { x, picks: [0, 1, 2], mask: Array(5).fill(true) });
            runs.push([sources, scores]);
        }
        return runs;"""
    )
    (software, first), (gpu, second) = runs
    assert [gpu, software] == kernel_sources(site.folder / "mixed.rondo") and gpu != software
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_a_file_of_version_1_still_runs(site):
    """The file's state holds what its programs gave when it was saved."""
    shutil.copy(ROOT / "tests" / "saved" / "fixtures" / "model-v1.rondo", site.folder)
    pairs = site.script(
        """const file = await load("model-v1.rondo");
        const pairs = [];
        for (const name of ["add", "read"]) {
            for (const [i, result] of Object.values(await file.call(name)).entries())
                pairs.push([result, ...Object.values(await file.read(`${name}.${i}`))]);
        }
        return pairs;"""
    )
    assert pairs
    for result, expected in pairs:
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


def test_bad_files_and_calls_are_refused(site, one_device):
    save_mixed(site.folder / "good")
    save_mixed(site.folder / "cpu", ["cpu"])
    good = (site.folder / "good").read_bytes()
    (site.folder / "short").write_bytes(good[:-16])
    (site.folder / "newer").write_bytes(good[:8] + b"\2" + good[9:])
    (site.folder / "flipped").write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
    (site.folder / "empty").touch()
    cases = {
        "load('short')": "cannot load short: it is cut short",
        "load('newer')": "it has version 2",
        "load('flipped')": "checksum",
        "load('empty')": "not a saved program",
        "load('cpu')": "add 'webgpu' to its targets",
        "load('missing')": "answered 404",
        "file.call('main')": "no program 'main'; there are: mix, count",
        "file.call('mix', { x: new Float32Array(350) })": "needs the input 'picks'",
        "file.call('mix', { y: [] })": "no input 'y'",
        "file.call('mix', { x: [1] })": "'x' is f32 [5, 70], so it takes a flat array of 350 numbers",
        "file.write('total', [[1], [2], [3]])": "flat array",
        "file.write('inner', [1, 2])": "shares a 32-bit word",
        "file.read('nothing')": "no state 'nothing'",
        "file.run('count', -1)": "whole number",
        "(file.destroy(), file.read('total'))": "destroyed",
    }
    reasons = site.script(
        "const file = await load(await (await fetch('good')).arrayBuffer());"
        f"return [{', '.join(f'await reason(() => {case})' for case in cases)}];"
    )
    for (case, expected), reason in zip(cases.items(), reasons, strict=True):
        assert expected in (reason or ""), case


def test_a_lost_device_is_reported(site, one_device):
    save_mixed(site.folder / "good")
    reason = site.script(
        """const device = await (await navigator.gpu.requestAdapter()).requestDevice();
        const file = await load("good", { device });
        device.destroy();
        await device.lost;
        return reason(() => file.read("total"));"""
    )
    assert reason.startswith("the GPU was lost")


# The sphere.


class Globe:
    """An exported page, paused at step 0."""

    def __init__(self, site, rondo, model, *options, lmax=15):
        self.model, self.lmax = model, lmax
        rondo("sphere", model, "--lmax", lmax, "--export-web", site.folder / "in a folder", *options)
        self.page = site.open("in a folder/")
        expect(self.page.locator("#step")).not_to_be_empty()
        self.click("Pause")
        self.click("Restart")

    def settle(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false")
        revision = self.page.evaluate("async () => (await (await import('./api.js')).call('state')).revision")
        expect(self.page.locator("#panels")).to_have_attribute("data-revision", str(revision))

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def type(self, name, value):
        box = self.page.get_by_role("spinbutton", name=name, exact=True)
        box.fill(str(value))
        box.press("Enter")
        self.settle()

    def run_past(self, step):
        self.click("Run")
        self.page.wait_for_function(f"document.getElementById('step').textContent.replace(',', '') >= {step}")
        self.click("Pause")

    def frame(self):
        script = """async () => JSON.stringify(
            await (await import("./api.js")).nextFrame(), (_, x) => (ArrayBuffer.isView(x) ? Array.from(x) : x))"""
        return json.loads(self.page.evaluate(script))

    def native(self, **settings):
        return ro.sphere.Simulation(ro.sphere.Model(self.model), lmax=self.lmax, device="cpu", **settings)

    def check(self, native):
        """Brings the native run to the page's step."""
        frame = self.frame()
        native.run(frame["step"] - native.step)
        assert frame["time"] == pytest.approx(native.time())
        assert frame["fields"]
        for field in frame["fields"]:
            expected = native.field(field["name"]).numpy().ravel()
            # Each step rounds differently, by a few f32 epsilons of the field's size.
            tolerance = 2e-6 * (frame["step"] + 5) * float(np.abs(expected).max())
            np.testing.assert_allclose(field["values"], expected, atol=tolerance, rtol=0)
            assert field["mean"] == pytest.approx(native.statistics(field["name"]).mean, abs=tolerance)


def test_a_page_matches_the_native_run_and_follows_its_sliders(site, rondo):
    globe = Globe(
        site, rondo, EXAMPLES / "sphere" / "schnakenberg.m", "--set", "a=0.12", "--seed", 7, lmax=31
    )
    native = globe.native(values={"a": 0.12}, seed=7)
    globe.check(native)
    globe.run_past(20)
    globe.check(native)

    globe.page.get_by_role("slider", name="b", exact=True).press("End")
    globe.settle()
    native.set("b", 2)
    globe.click("Step")
    globe.check(native)

    globe.click("coarse")
    globe.click("New noise")
    globe.click("Step")
    globe.check(globe.native(values={"D1": 1e-3, "D2": 2e-2}, seed=8))
    opaque = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
        .data.filter((x, i) => i % 4 === 3 && x === 255).length / (canvas.width * canvas.height)"""
    assert 0.3 < globe.page.locator(".stage canvas").first.evaluate(opaque) < np.pi / 4


def test_time_fresh_noise_and_blow_ups(site, rondo, tmp_path):
    (tmp_path / "driven.m").write_text(DRIVEN)
    globe = Globe(site, rondo, tmp_path / "driven.m", "--seed", 2**32 - 1, lmax=7)
    page, native = globe.page, globe.native(seed=2**32 - 1)
    assert page.locator("#presets button").all_inner_texts() == ["defaults", "still"]
    expect(page.get_by_role("slider", name="rounds")).to_be_disabled()
    globe.run_past(10)
    globe.check(native)
    globe.type("dt", 0.5)
    native.set("dt", 0.5)
    globe.click("Step")
    globe.check(native)

    globe.type("gain", 1e300)
    expect(page.locator("#refused")).to_contain_text("must be finite in f32")
    globe.type("gain", -2)
    globe.click("Restart")
    expect(page.locator("#refused")).to_contain_text("the field 'u' is not finite at step 0")
    globe.check(native)

    globe.type("gain", 1e15)
    native.set("gain", 1e15)
    with pytest.raises(ro.sphere.BlowUp) as blow_up:
        native.run(100)
    globe.click("Run")
    expect(page.locator("#halted")).to_have_text(f"The run has stopped: {blow_up.value}")
    globe.check(native)


def test_a_surface_keeps_its_shape_and_its_seed(site, rondo):
    shape = EXAMPLES / "sphere" / "shapes" / "peanut.m"
    model = EXAMPLES / "sphere" / "allen_cahn_surface.m"
    globe = Globe(site, rondo, model, "--geometry", shape, "--set", "niter=1")
    globe.click("sharp")
    globe.click("Step")
    globe.check(globe.native(geometry=ro.sphere.Geometry(shape), values={"niter": 1}))
    expect(globe.page.locator("#refused")).to_be_hidden()
    expect(globe.page.locator("#reseed")).to_be_disabled()
    expect(globe.page.locator("#geometry-parameters input").first).to_be_disabled()
    assert str(EXAMPLES).encode() not in (site.folder / "in a folder" / "run.rondo").read_bytes()


def test_export_reuses_the_viewer_and_spares_other_files(rondo, tmp_path):
    model = tmp_path / "drawn.m"
    model.write_text(DRIVEN.replace("noise + log", "noise + randn(size(noise)) + log"))
    export = ["sphere", model, "--lmax", 7, "--export-web"]
    for _ in range(2):
        rondo(*export, tmp_path / "page")
    for file in (ROOT / "src" / "server" / "sphere" / "page").iterdir():
        assert ((tmp_path / "page" / file.name).read_bytes() == file.read_bytes()) == (file.name != "api.js")
    assert b'"seed":"1"' in (tmp_path / "page" / "run.rondo").read_bytes()

    (tmp_path / "index.html").write_text("mine")
    assert "index.html would be overwritten" in rondo(*export, tmp_path, status=1).stderr
    assert (tmp_path / "index.html").read_text() == "mine"
    assert "is a file" in rondo(*export, model, status=1).stderr
    assert "needs a folder" in rondo(*export, "", status=2).stderr
    for options in (["--view"], ["--steps", 1], ["--sweep", "gain=1,2"], ["--device", "cpu"]):
        assert (
            f"--export-web excludes {options[0]}" in rondo(*export, tmp_path / "x", *options, status=2).stderr
        )


# The classifier.


def test_the_classifier_matches_the_native_run(site, one_device, fashion_mnist, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = importlib.import_module("web_classifier")
    images, labels = example.load(fashion_mnist, "t10k").tensors
    parts = {"train": slice(500, None), "t10k": slice(200)}
    monkeypatch.setattr(
        example, "load", lambda _, x: ro.utils.data.TensorDataset(images[parts[x]], labels[parts[x]])
    )
    monkeypatch.setattr(sys, "argv", ["web_classifier", str(site.folder), "--steps", "40"])
    model = example.main()
    expected = model(example.standardize(images[:12])).softmax(1).detach().numpy()
    assert (expected.argmax(1) == labels[:12].numpy()).mean() > 0.5

    page = site.open("")
    expect(page.locator("main")).to_be_visible()
    shown = lambda: page.locator("progress").evaluate_all("(bars) => bars.map(({ value }) => value)")  # noqa: E731
    for i, probabilities in enumerate(expected):
        page.locator("#samples button").nth(i).evaluate("(button) => button.onclick()")
        np.testing.assert_allclose(shown(), probabilities, atol=1e-5)
        expect(page.locator("#verdict")).to_contain_text(example.LABELS[probabilities.argmax()])

    page.locator("#clear").click()
    page.locator("#pad").drag_to(
        page.locator("#pad"), source_position={"x": 40, "y": 180}, target_position={"x": 240, "y": 170}
    )
    rgba = page.locator("#pad").evaluate(
        "(pad) => Array.from(pad.getContext('2d').getImageData(0, 0, 28, 28).data)"
    )
    drawing = np.array(rgba[::4], np.uint8).reshape(1, 1, 28, 28)
    assert 40 < np.count_nonzero(drawing) < 150
    first = model(example.standardize(ro.tensor(drawing))).softmax(1)[0, 0].item()
    page.wait_for_function(f"Math.abs(document.querySelector('progress').value / {first} - 1) < 1e-3")


# Where they cannot run.


@pytest.mark.parametrize(
    ("lack", "message"),
    [
        ("delete Navigator.prototype.gpu", NO_WEBGPU),
        ("GPU.prototype.requestAdapter = async () => null", NO_WEBGPU),
        ("Object.defineProperty(window, 'isSecureContext', { value: false })", "only over HTTPS"),
        (None, "Browsers do not run this page from a file."),
    ],
    ids=["no_api", "no_adapter", "insecure", "file"],
)
def test_a_browser_without_webgpu_gets_a_plain_message(site, rondo, lack, message):
    rondo("sphere", EXAMPLES / "sphere" / "allen_cahn.m", "--lmax", 7, "--export-web", site.folder / "sphere")
    shutil.copytree(EXAMPLES / "web_classifier_page", site.folder / "classifier")
    shutil.copy(site.folder / "sphere" / "rondo.js", site.folder / "classifier")
    site.page.add_init_script(lack or "")
    for name in ("classifier", "sphere"):
        site.page.goto(f"{site.address}{name}/" if lack else (site.folder / name / "index.html").as_uri())
        expect(site.page.get_by_role("alert")).to_contain_text(message, use_inner_text=True)
        expect(site.page.get_by_role("button")).to_have_count(0)
