"""`rondo sphere --view`: its server, and its page in headless Chromium.

Runs are paused before a page opens, and tests wait for the revision that the server answered with, so nothing
depends on timing. Set RONDO_SCREENSHOTS to a folder to keep a picture of each page.
"""

import base64
import contextlib
import http.client
import io
import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "sphere"
PATIENCE_S = 120

# u is known everywhere, and is multiplied by `gain` in each step.
TILT = """\
%#param gain = 1 [0, 2] Growth <b>each</b> step
%#param dt = 0.5
%#preset <img src=x>: gain = 2
function [U, u] = init(gx, gy, gz)
  u = (gx + 2 * gy + 2 * gz) / 3;
  U = analys(u);
end
function [U, u] = step(U, gain, dt)
  U = gain * U;
  u = synth(U);
end
"""
TILT_AXIS = np.array([1, 2, 2]) / 3


class View:
    """A running `rondo sphere --view`."""

    def __init__(self, process, address):
        self.process, self.address = process, address
        self.port = int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)/", address)[1])

    def request(self, route, body, headers=None, method="POST"):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        ) as client:
            client.request(
                method, f"/api/{route}", body, {"Content-Type": "application/json", **(headers or {})}
            )
            response = client.getresponse()
            return response.status, response.read()

    def call(self, route, status=200, **body):
        answer = self.request(route, json.dumps(body))
        assert answer[0] == status, answer
        return json.loads(answer[1])

    def arrays(self, route, **body):
        status, data = self.request(route, json.dumps(body))
        assert status == 200
        (length,) = struct.unpack_from("<I", data)
        return json.loads(data[4 : 4 + length]), np.frombuffer(data, "<f4", offset=4 + length)

    def values(self):
        return {parameter["name"]: parameter["value"] for parameter in self.call("state")["parameters"]}


@pytest.fixture
def start(bin_dir, tmp_path):
    """start(*arguments) serves a paused run, in a folder that has tilt.m."""
    (tmp_path / "tilt.m").write_text(TILT)
    processes = []

    def start(*arguments, lmax=15, paused=True):
        options = ["--view", "--lmax", lmax, "--device", "cpu", "--threads", 1]
        command = [bin_dir / "rondo", "sphere", *map(str, [*options, *arguments])]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        view = View(processes[-1], processes[-1].stdout.readline().strip())
        if paused:
            view.call("pace", paused=True)
        return view

    yield start
    for process in processes:
        process.terminate()
        process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0


# The server.


def test_steps_only_while_watched(start):
    view = start("tilt.m", paused=False)
    state = view.call("state")
    assert not state["paused"]
    assert [view.call("state")["step"] for _ in range(20)] == [0] * 20
    frame, _ = view.arrays("frame", revision=state["revision"], step=0)
    assert frame["step"] > 0
    assert frame["time"] == frame["step"] / 2


@pytest.mark.parametrize("lmax", [15, 127])
def test_frames_and_surfaces_hold_the_grids_values(start, lmax):
    view = start("tilt.m", lmax=lmax)

    def split(header, floats):
        theta, phi = (
            floats[: header["rows"], None],
            np.linspace(0, 2 * np.pi, header["columns"], endpoint=False),
        )
        sphere = np.broadcast_arrays(np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta))
        return np.reshape(sphere, (3, -1)), floats[header["rows"] :]

    sphere, floats = split(*view.arrays("frame"))
    np.testing.assert_allclose(floats[: -lmax - 1], TILT_AXIS @ sphere, atol=1e-5)
    np.testing.assert_allclose(floats[-lmax - 1 :], 4 * np.pi / 3 * np.eye(lmax + 1)[1], atol=1e-4)
    sphere, floats = split(*view.arrays("surface"))
    assert sphere.shape[1] == {15: 32 * 64, 127: 128 * 256}[lmax]
    np.testing.assert_allclose(floats, sphere.ravel(), atol=1e-5)


@pytest.mark.parametrize("name", ["it's a $model.m", "-x.m"])
def test_the_command_reproduces_the_run(start, bin_dir, tmp_path, name):
    view = start(EXAMPLES / "schnakenberg.m", "--geometry", EXAMPLES / "shapes" / "ellipsoid.m")
    text = view.call("state")["model"]["text"]
    assert not view.call("load", model={"name": name, "text": text}, lmax=11)["model"]["on_disk"]
    assert not view.call("set", values={"a": 0.1 + 0.02, "ax": 2})["from_start"]
    assert view.call("restart", seed=7)["from_start"]
    state = [view.call("step") for _ in range(3)][-1]

    (tmp_path / name).write_text(text)
    environment = {**os.environ, "PATH": f"{bin_dir}:{os.environ['PATH']}"}
    command = f"{state['command']} --steps 3 --threads 1 --json"
    report = json.loads(subprocess.check_output(command, shell=True, cwd=tmp_path, env=environment))
    assert " --set ax=2 " in command
    assert {field.pop("name"): field for field in view.arrays("frame")[0]["fields"]} == report["fields"]


def test_an_edit_keeps_chosen_values_unless_it_changes_their_defaults(start):
    view = start("tilt.m", "--set", "gain=1.5", "--set", "dt=3")
    view.call("load", model={"name": "tilt.m", "text": TILT.replace("dt = 0.5", "dt = 0.25")})
    assert view.values() == {"gain": 1.5, "dt": 0.25}
    view.call("load", model={"name": "other.m", "text": TILT})
    assert view.values() == {"gain": 1, "dt": 0.5}


def test_several_pages_watch_and_steer_at_once(start):
    view = start("tilt.m", paused=False)

    def page(number):
        for turn in range(4):
            view.call("load", model={"name": "tilt.m", "text": TILT}, lmax=7 + number)
            state = view.call("restart", seed=turn)
            frame, _ = view.arrays("frame", revision=state["revision"], step=0)
            assert 0.9 < frame["fields"][0]["max"] <= 1.001

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(page, range(4)))


def test_bad_requests_change_nothing(start):
    view = start("tilt.m")
    before = view.call("state")
    for route, body, status, reason in [
        ("set", "{", 400, "parse error"),
        ("set", "[]", 400, "object"),
        ("set", "[" * 100000, 400, "128 deep"),
        ("set", "[" + "{}," * 300000 + "{}]", 400, "object"),  # Hours of work, if the cost were quadratic.
        ("set", '{"values": {"gain": "2"}}', 400, "number"),
        ("set", '{"values": {"gain": 2, "nothing": 2}}', 422, "no parameter 'nothing'"),
        ("set", '{"values": {"gain": 1e300}}', 422, "finite"),
        ("set", " " * (2**20 + 1), 413, "1048576 bytes"),
        ("pace", '{"speed": 0}', 422, "at least 1"),
        ("restart", '{"seed": 4294967296}', 422, "whole number"),
        ("load", '{"lmax": 1.5}', 422, "whole number"),
        ("load", '{"lmax": 100000}', 422, "lmax"),
        ("load", '{"model": {"name": "tilt.m"}}', 400, "text"),
        ("load", json.dumps({"model": {"name": "x.m", "text": "%" * 300000}}), 422, "262144"),
        ("nothing", "{}", 404, "no such route"),
    ]:
        answer = view.request(route, body)
        assert answer[0] == status and reason in answer[1].decode(), (body[:50], answer)
    assert view.request("step", "{}", {"Origin": "http://a.test"})[0] == 403
    assert view.request("step", "{}", {"Host": f"a.test:{view.port}"})[0] == 403
    assert view.request("step", "{}", {"Content-Type": "text/plain"})[0] == 415
    assert view.request("step", None, method="GET")[0] == 405
    assert view.call("state") == before


def test_bad_usage(start, rondo, tmp_path):
    taken = start("tilt.m").port
    for options, status, reason in [
        (["--view", "--port", taken], 1, f"cannot listen on 127.0.0.1:{taken}"),
        (["--view", "--port", 65536], 2, "--port"),
        (["--port", 0], 2, "--view"),
        (["--view", "--steps", 3], 2, "--steps"),
        (["--view", "--sweep", "gain=1,2"], 2, "--sweep"),
    ]:
        assert (
            reason in rondo("sphere", tmp_path / "tilt.m", "--device", "cpu", *options, status=status).stderr
        )


def test_opens_a_browser_from_a_terminal_with_a_display(bin_dir, tmp_path):
    os.mkfifo(tmp_path / "opened")
    (tmp_path / "xdg-open").write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/opened"\n')
    (tmp_path / "xdg-open").chmod(0o755)
    ours, theirs = pty.openpty()
    command = [
        bin_dir / "rondo",
        "sphere",
        EXAMPLES / "allen_cahn.m",
        "--view",
        "--lmax",
        "7",
        "--device",
        "cpu",
    ]
    with subprocess.Popen(command, stdout=theirs, env={"PATH": str(tmp_path), "DISPLAY": ":none"}) as process:
        os.close(theirs)
        try:
            with open(ours) as terminal:
                address = terminal.readline()
                assert (
                    subprocess.check_output(["cat", tmp_path / "opened"], text=True, timeout=PATIENCE_S)
                    == address
                )
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


# The page.


class Tab:
    def __init__(self, page):
        self.page = page

    def open(self, view):
        self.page.goto(view.address)
        self.wait_for(view.call("state"))
        return self.page

    def wait_for(self, state):
        expect(self.page.locator("#panels")).to_have_attribute("data-revision", str(state["revision"]))

    @contextlib.contextmanager
    def asking(self, route):
        """What happens inside sends this request. Afterwards, the page has drawn its result."""
        with self.page.expect_response(f"**/api/{route}") as answer:
            yield
        assert answer.value.ok, answer.value.text()
        self.wait_for(answer.value.json())

    def picture(self, panel=0):
        """RGBA from 0 to 1, once the page has drawn what is due."""
        script = """async (canvas) => {
            for (let i = 0; i < 3; ++i) await new Promise(requestAnimationFrame);
            return canvas.toDataURL();
        }"""
        data = self.page.locator(".stage canvas").nth(panel).evaluate(script).split(",")[1]
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) / 255

    def press(self, key, times=1):
        """Repeats are made in the page, all before its next drawing."""
        canvas = self.page.locator(".stage canvas").first
        canvas.evaluate(
            "(canvas, keys) => keys.forEach((key) => canvas.dispatchEvent(new KeyboardEvent('keydown', { key })))",
            [key] * (times - 1),
        )
        canvas.press(key)


@pytest.fixture
def tab(browser, start, request):
    """Fails on an error in a script, on anything that the page's policy blocks, and on any other host."""
    page = browser.new_page(viewport={"width": 1000, "height": 620})
    page.set_default_timeout(PATIENCE_S * 1000)
    problems = []
    page.on("pageerror", problems.append)
    page.on(
        "console",
        lambda line: re.search("Policy|Trusted|GL_INVALID|WebGL: ", line.text) and problems.append(line),
    )
    page.on(
        "request", lambda sent: re.match(r"(blob:)?http://127\.0\.0\.1:", sent.url) or problems.append(sent)
    )
    yield Tab(page)
    if folder := os.environ.get("RONDO_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{request.node.name}.png", full_page=True)
    page.close()
    assert problems == []


def places(picture, widening=1):
    """Each pixel's place, where the globe or the map spans -1 to 1."""
    height, width = picture.shape[:2]
    radius = 0.96 * min(height, width / widening) / 2
    y, x = np.mgrid[:height, :width] + 0.5
    return (x - width / 2) / (radius * widening), (height / 2 - y) / radius


def unit_vector(latitude, longitude):
    return np.stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1
    )


def test_pictures_match_the_field_at_the_seam_and_the_poles(start, tab):
    page = tab.open(start("tilt.m", "--colormap", "grayscale"))
    expect(page.locator("#colormap option")).to_have_count(6)
    for end, value in [("Lower", "-1"), ("Upper", "1")]:
        page.get_by_label(f"{end} limit").fill(value)
        page.keyboard.press("Enter")
    expect(page.get_by_label("Follow the field")).not_to_be_checked()

    def check(picture, inside, outside, directions, light=1, gloss=0):
        assert (picture[inside, 3] == 1).all() and (picture[outside, 3] == 0).all()
        error = picture[..., 0] - np.minimum((directions @ TILT_AXIS + 1) / 2 * light + gloss, 1)
        assert np.abs(error[inside]).max() < 2 / 255

    longitude = np.radians(-65)
    for key, presses, latitude in [("0", 1, 25), ("ArrowDown", 14, 90), ("ArrowUp", 36, -90)]:
        tab.press(key, presses)
        picture = tab.picture()
        x, y = places(picture)
        normals = np.stack([x, y, np.sqrt(np.maximum(1 - x**2 - y**2, 0))], -1)
        towards = unit_vector(np.radians(latitude), longitude)
        east = unit_vector(0, longitude + np.pi / 2)
        lamp = np.array([-0.35, 0.45, 0.82]) / np.linalg.norm([-0.35, 0.45, 0.82])
        halfway = (lamp + [0, 0, 1]) / np.linalg.norm(lamp + [0, 0, 1])
        light, gloss = (
            0.5 + 0.5 * np.maximum(normals @ lamp, 0),
            0.08 * np.maximum(normals @ halfway, 0) ** 40,
        )
        directions = normals @ np.stack([east, np.cross(towards, east), towards])
        check(picture, np.hypot(x, y) < 0.95, np.hypot(x, y) > 1.02, directions, light, gloss)

    page.locator("#projection").select_option("equirectangular")
    picture = tab.picture()
    x, y = places(picture, 2)
    reach = np.maximum(abs(x), abs(y))
    check(picture, reach < 0.99, reach > 1.02, unit_vector(y * np.pi / 2, x * np.pi))

    page.locator("#projection").select_option("mollweide")
    picture = tab.picture()
    x, y = places(picture, 2)
    angle = np.arcsin(np.clip(y, -0.999, 0.999))
    directions = unit_vector(np.arcsin((2 * angle + np.sin(2 * angle)) / np.pi), x * np.pi / np.cos(angle))
    check(picture, np.hypot(x, y) < 0.98, np.hypot(x, y) > 1.02, directions)

    # The pointer reads the nearest point of the grid.
    page.locator(".stage canvas").hover(
        position={"x": int((x[0] < -1 / 3).sum()), "y": int((y[:, 0] > 0.25).sum())}
    )
    expect(page.locator(".reading")).to_contain_text("°N")
    value, north, west = map(float, re.findall(r"-?[\d.]+", page.locator(".reading").text_content()))
    assert abs(west - 62) < 4 and abs(north - 18.5) < 4
    assert value == pytest.approx(unit_vector(*np.radians([north, -west])) @ TILT_AXIS, abs=0.005)


def test_shapes_and_linked_cameras(start, tab):
    page = tab.open(start(EXAMPLES / "schnakenberg.m"))

    def outline(panel):
        covered = tab.picture(panel)[..., 3] > 0.5
        return np.array([covered.any(0).sum(), covered.any(1).sum()]) / (0.96 * min(covered.shape))

    page.get_by_role("tab", name="Geometry").click()
    with tab.asking("load"):
        page.get_by_label("Examples of a geometry").select_option("ellipsoid")
    tab.press("ArrowLeft", 13)
    tab.press("ArrowUp", 5)
    assert outline(1) == pytest.approx(np.array([1, 0.6]) / 1.5, abs=0.015)

    page.get_by_role("tab", name="Geometry").press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#only-drawn")).to_be_visible()
    with tab.asking("set"):
        page.get_by_role("spinbutton", name="az").fill("1.5")
        page.keyboard.press("Enter")
    tab.press("-")
    assert outline(1) == pytest.approx(0.8 * np.array([1, 1.5]) / 1.5, abs=0.015)

    before = tab.picture(0)
    page.locator(".stage canvas").nth(1).hover()
    page.mouse.down()
    page.mouse.move(300, 250)
    page.mouse.up()
    assert (tab.picture(0) != before).any()
    np.testing.assert_array_equal(tab.picture(0)[..., 3], tab.picture(1)[..., 3])

    page.set_viewport_size({"width": 360, "height": 700})
    for name in ["Plan", "Model", "Parameters"]:
        page.get_by_role("tab", name=name).click()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_controls(start, tab):
    view = start("tilt.m")
    page = tab.open(view)
    expect(page.locator(".parameter label").first).to_have_text("gainGrowth <b>each</b> step")

    with tab.asking("set"):
        page.get_by_role("slider", name="gain").press("ArrowRight")
    assert view.values()["gain"] == 1.01
    expect(page.get_by_role("spinbutton", name="gain")).to_have_value("1.01")
    expect(page.locator("#caveat")).to_contain_text("Restart")

    with tab.asking("restart"):
        page.get_by_role("button", name="<img src=x>").click()
    for _ in range(2):
        with tab.asking("step"):
            page.keyboard.press("s")
    expect(page.locator("header dd")).to_have_text(["2", "1.000", "–"])
    expect(page.locator(".reading")).to_contain_text("max 4.00")
    expect(page.locator("#command")).to_have_text(
        "rondo sphere tilt.m --set gain=2 --lmax 15 --seed 1 --device cpu --steps 2"
    )
    expect(page.locator("#caveat")).to_contain_text("the same fields")
    expect(page.locator("#spectrum")).to_have_attribute("aria-label", "Power by degree: U peaks at l = 1")

    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#halted")).to_contain_text(re.compile(r"step 1\d\d: the field 'u'"))
    expect(page.locator("#step")).to_have_text(str(view.call("state")["step"]))

    # A restart lets a run that blew up go on.
    page.get_by_role("button", name="defaults").click()
    expect(page.locator("#halted")).to_be_hidden()
    expect(page.locator("#rate")).to_have_text(re.compile(r"\d"))
    with tab.asking("pace"):
        page.get_by_role("button", name="Pause").click()
    with tab.asking("pace"):
        page.get_by_label("Speed").press("Home")
    with tab.asking("restart"):
        page.get_by_role("button", name="New noise").click()
    with tab.asking("load"):
        page.get_by_label("lmax").fill("7")
        page.keyboard.press("Enter")
    state = view.call("state")
    assert [state[key] for key in ["paused", "speed", "seed", "lmax", "step"]] == [True, 1, 2, 7, 0]

    page.get_by_label("lmax").fill("99999")
    page.keyboard.press("Enter")
    expect(page.locator("#refused")).to_contain_text("99999")
    expect(page.get_by_label("lmax")).to_have_value("7")


def test_editor_and_plan(start, tab, tmp_path):
    view = start("tilt.m")
    page = tab.open(view)
    editor = page.locator("#model")
    source = editor.get_by_role("textbox")

    page.get_by_role("tab", name="Plan").click()
    page.locator("#kernels").get_by_role("button", name="u = synth(U);").first.click()
    expect(source).to_be_focused()
    assert (
        source.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)") == "  u = synth(U);"
    )
    expect(editor.locator(".keyword")).to_have_text(["function", "end"] * 2)

    # A mistake of syntax shows without Apply. With Apply, a mistake leaves the run alone.
    before = view.call("state")
    source.fill(TILT.replace("gain * U", "gain * * U"))
    expect(editor.locator(".verdict")).to_contain_text("Line 9, column 14")
    expect(editor.locator(".mistake")).to_have_text("*")
    source.fill(TILT.replace("gain * U", "gian * U"))
    source.press("Control+Enter")
    expect(editor.locator(".mistake")).to_have_text("gian")
    assert view.call("state") == before
    with page.expect_download() as download:
        editor.get_by_role("button", name="Download").click()
    assert download.value.suggested_filename == "tilt.m"
    assert "gian * U" in download.value.path().read_text()
    editor.get_by_role("button", name="Revert").click()
    expect(source).to_have_value(TILT)

    opened = tmp_path / "<i>x.m"
    opened.write_bytes(("\ufeff% é <script>\n" + TILT.replace("gain", "rate")).replace("\n", "\r\n").encode())
    with tab.asking("load"):
        editor.locator("[type=file]").set_input_files(opened)
    expect(page.locator("h1")).to_have_text("<i>x.m")
    expect(editor.locator(".comment").first).to_have_text("% é <script>")
    expect(editor.get_by_role("button", name="Revert")).to_be_disabled()
    assert "rate" in view.values()

    with tab.asking("load"):
        page.get_by_label("Examples of a model").select_option("gray scott")
    expect(page.locator("figure h2")).to_have_text(["u", "v"])
    expect(page.locator("#caveat")).to_have_text("Download gray_scott.m from the editor first.")

    page.get_by_role("tab", name="Geometry").click()
    shape = page.locator("#geometry").get_by_role("textbox")
    shape.fill("function [gx, gy, gz] = shape(theta, phi)\n  gx = sine(theta); gy = gx; gz = gx;\nend\n")
    shape.press("Control+Enter")
    expect(page.locator("#geometry .mistake")).to_contain_text("sine")


@pytest.fixture
def reserved_port():
    """While a socket is bound but does not listen, a server can ask for its port and nobody is handed it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_a_lost_server_is_shown_and_found_again(reserved_port, start, tab):
    view = start("tilt.m", "--port", reserved_port)
    page = tab.open(view)
    page.get_by_role("tab", name="Model").click()
    page.locator("#model textarea").fill(TILT + "% A draft.")
    view.process.send_signal(signal.SIGINT)
    assert view.process.wait(PATIENCE_S) == 0
    expect(page.locator("#lost")).to_be_visible()

    tab.wait_for(start(EXAMPLES / "allen_cahn.m", "--port", reserved_port).call("state"))
    expect(page.locator("#lost")).to_be_hidden()
    expect(page.locator("h1")).to_have_text("allen_cahn.m")
    expect(page.locator("#model textarea")).to_have_value(TILT + "% A draft.")
