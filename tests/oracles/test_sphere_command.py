"""`rondo sphere` as its users see it, with its files read by xarray, Pillow and ffprobe."""

import json
import os
import pty
import resource
import select
import shutil
import signal
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from mpirun import mpirun_command
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/sphere"
SPOTS = EXAMPLES / "schnakenberg.m"
DEVICE = os.environ.get("RONDO_DEVICE") or "cpu"

# u = c + z + 2 y, which grows by `gain` in each step.
TILTED = """
%#param gain = 1
%#param c = 0
%#param dt = 0.25
function [U, u] = init(theta, phi, c)
  U = analys(c + cos(theta) + 2 * sin(theta) .* sin(phi));
  u = synth(U);
end
function [U, u] = step(U, gain, dt)
  U = gain * U;
  u = synth(U);
end
"""
# Depends on all that a saved file must restore: the state, the time, the seed and the step.
FORCED = """
%#param m = 0.5
%#param dt = 0.1
function [U, u] = init(noise)
  U = analys(noise);
  u = synth(U);
end
function [U, u] = step(U, lam, noise, t, m, dt, npts)
  u = synth(U);
  U = (U + dt * analys(m * sin(t + u) + noise + randn(npts, 1))) ./ (1 + dt * lam);
end
"""


@pytest.fixture
def sphere(rondo, tmp_path, monkeypatch):
    """Runs the command in an empty folder that has tilted.m and forced.m."""
    monkeypatch.chdir(tmp_path)
    Path("tilted.m").write_text(TILTED)
    Path("forced.m").write_text(FORCED)

    def run(*args, device=DEVICE, **options):
        lmax = [] if "--lmax" in args or "--resume" in args else ["--lmax", 15]
        return rondo("sphere", *args, *lmax, "--device", device, "--threads", 2, timeout=300, **options)

    yield run
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.fixture
def mpirun(sphere, bin_dir):
    """mpirun(arguments, ...) starts a rank for each list of arguments."""

    def run(*ranks):
        start = [bin_dir / "rondo", "sphere", "--lmax", 15, "--threads", 1]
        command = mpirun_command(*([*start, *arguments] for arguments in ranks))
        variables = os.environ | {"RONDO_DEVICE": DEVICE}
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)

    return run


def report(result):
    return json.loads(result.stdout)


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB")).astype(int)


def panel(image):
    """The box around the largest run of coloured rows, for a picture of one field."""
    coloured = np.ptp(image, axis=2) > 40
    rows = np.flatnonzero(coloured.any(axis=1))
    rows = max(np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1), key=len)
    columns = np.flatnonzero(coloured[rows].any(axis=0))
    return image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def probe(path):
    entries = "stream=codec_name,pix_fmt,width,height,nb_read_frames,r_frame_rate"
    command = [
        "ffprobe",
        "-v",
        "error",
        "-count_frames",
        "-show_entries",
        entries,
        "-of",
        "json",
        f"file:{path}",
    ]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["streams"][0]


def test_json_has_the_extremes_that_the_equations_give(sphere):
    # The fields of a step are those of the state before it.
    result = sphere(SPOTS, "--lmax", 63, "--steps", "2.1e1", "--json")
    summary = report(result)
    assert summary["fields"]["u"] == pytest.approx({"min": 0.98228, "max": 1.01664, "mean": 1}, abs=2e-4)
    assert list(summary["fields"]) == ["u", "v"]
    assert summary["steps_per_second"] > 0 and summary["dispatches"] > 0
    assert (summary["step"], summary["nlat"], summary["nphi"]) == (21, 128, 256)
    assert summary["time"] == pytest.approx(1.05)
    assert "Device: " in result.stderr and "\x1b" not in result.stderr


def test_set_overrides_a_preset_which_overrides_the_defaults(sphere):
    values = report(
        sphere(SPOTS, "--set", "D2=0.03", "--preset", "coarse", "--set", "a=+.2", "--steps", 0, "--json")
    )
    assert values["parameters"] == {"a": 0.2, "b": 0.9, "D1": 1e-3, "D2": 0.03, "dt": 0.05}


def test_the_seed_chooses_the_noise(sphere):
    default, one, two = (
        sphere(SPOTS, "--steps", 2, *seed).stdout for seed in ([], ["--seed", 1], ["--seed", 2])
    )
    assert default == one != two
    assert default.split()[:5] == ["field", "min", "max", "mean", "u"]


def test_plan_lists_the_step_and_runs_nothing(sphere):
    summary = report(sphere(SPOTS, "--plan", "--json"))
    assert summary["step"] == 0 and summary["steps_per_second"] is None
    assert sphere(SPOTS, "--plan").stdout == summary["plan"]
    assert "synth" in summary["plan"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "FILE.m or --resume is required"),
        (["absent.m"], 1, "absent.m: No such file"),
        (["run.nc"], 1, "write --resume before it"),
        ([SPOTS, "--set", "a"], 2, "expected NAME=VALUE"),
        ([SPOTS, "--set", "a=nan"], 2, "got 'nan'"),
        ([SPOTS, "--set", "q=1"], 1, "no parameter 'q'"),
        ([SPOTS, "--preset", "bold"], 1, "no preset 'bold'; it has 'spots', 'coarse', 'fine'"),
        ([SPOTS, "--steps", "-1"], 2, "--steps"),
        ([SPOTS, "--steps", "1.25e1"], 2, "--steps"),
        ([SPOTS, "--steps", "1e300"], 2, "--steps"),
        ([SPOTS, "--lmax", 100000], 1, "lmax"),
        ([SPOTS, "-o", "a.gif"], 2, ".nc, .png or .mp4"),
        ([SPOTS, "-o", "a.nc", "-o", "./a.nc"], 1, "given twice"),
        ([SPOTS, "-o", "tilted.m/a.png"], 1, "Not a directory"),
        ([SPOTS, "-o", "a.nc", "--steps", 10**14, "--every", 1], 1, "the disk has"),
        ([SPOTS, "-o", "a.png", "--every", 5], 2, "--every needs"),
        ([SPOTS, "-o", "a.nc", "--colormap", "jet"], 2, "--colormap needs"),
        ([SPOTS, "-o", "a.png", "--colormap", "magma"], 2, "choose from viridis"),
        (
            [SPOTS, "-o", "a.png", "--field", "w"],
            1,
            "no field 'w' to draw; it has u, v. A line that starts with %#fields",
        ),
        ([SPOTS, "-o", "a.png", "--range", "2,1"], 2, "LOW below HIGH"),
        (
            [SPOTS, "-o", "a.mp4", "--projection", "map", "--rotate", 90],
            2,
            "--rotate needs the projection globe",
        ),
        (
            [SPOTS, "-o", "a.png", "--size", 4096, "--sweep", "a=0:.1:.4", "--projection", "map"],
            1,
            "pixels a side",
        ),
        ([SPOTS, "--view", "--steps", 5], 2, "--view excludes --steps"),
        ([SPOTS, "--port", 8000], 2, "--port needs --view"),
        ([SPOTS, "--sweep", "a=1,1"], 2, "a value twice"),
        ([SPOTS, "--sweep", "a=1,2", "--sweep", "a=3"], 2, "swept twice"),
        ([SPOTS, "--sweep", "a=2:1:1"], 2, "is empty"),
        ([SPOTS, "--sweep", "a=0:1e-30:1"], 2, "at most 65536 runs"),
        ([SPOTS, "--sweep", "a=1,2", "--set", "a=1"], 1, "'a' is swept"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(sphere, arguments, status, message):
    result = sphere(*arguments, status=status)
    assert message in result.stderr and result.stderr.count("rondo: ") == 1 and not result.stdout
    assert sorted(os.listdir()) == ["forced.m", "tilted.m"]


def test_netcdf_has_cf_coordinates_that_match_the_field(sphere):
    summary = report(
        sphere(
            "tilted.m",
            "--set",
            "gain=2",
            "--set",
            "c=3",
            "--steps",
            5,
            "--every",
            2,
            "--seed",
            2**32 - 1,
            "-o",
            "new/a.nc",
            "--json",
        )
    )
    data = xr.load_dataset("new/a.nc")
    assert data.u.dims == ("time", "lat", "lon") and data.U.dims == ("time", "mode", "part")
    assert data.step.values.tolist() == [0, 2, 4, 5] and data.time.values.tolist() == [0, 0.5, 1, 1.25]
    assert (data.lat.units, data.lon.units, data.time.axis) == ("degrees_north", "degrees_east", "T")
    assert data.Conventions.startswith("CF-") and data.model_source == TILTED
    assert (data.lmax, data.seed, data.gain.values.tolist()) == (15, 2**32 - 1, [2] * 4)

    nodes, weights = np.polynomial.legendre.leggauss(data.lat.size)
    lat, lon = np.radians(data.lat), np.radians(data.lon)
    np.testing.assert_allclose(np.sin(lat), nodes[::-1], atol=1e-14)
    np.testing.assert_allclose(data.weight, weights, atol=1e-14)
    assert abs(data.u / 2**data.step - (3 + np.sin(lat) + 2 * np.cos(lat) * np.sin(lon))).max() < 2e-5
    last = data.u[-1]
    expected = {
        "min": last.min().item(),
        "max": last.max().item(),
        "mean": last.weighted(data.weight).mean().item(),
    }
    assert summary["fields"]["u"] == pytest.approx(expected, rel=1e-6)
    assert data.U[0, (data.degree == 1) & (data.order == 1)].values[0] == pytest.approx(
        [0, 2 * 1.4472025], abs=1e-5
    )


def test_outputs_take_any_name_and_follow_links(sphere):
    names = [f"-a b;$(c)%d'\\é:#?.{ending}" for ending in ("nc", "PNG", "mp4")]
    Path("real.nc").write_text("old")
    Path("link.nc").symlink_to("real.nc")
    outputs = [f"--output={name}" for name in (*names, "link.nc")]
    assert report(sphere("tilted.m", "--steps", 2, "--size", 64, *outputs, "--json"))["outputs"] == [
        *names,
        "link.nc",
    ]
    assert Path("link.nc").is_symlink() and Path("real.nc").read_bytes() == Path(names[0]).read_bytes()
    assert xr.load_dataset("real.nc").step.values.tolist() == [2]
    assert pixels(names[1]).shape[1] == probe(names[2])["width"]
    assert report(sphere("--resume", "./" + names[0], "--steps", 1, "--json"))["step"] == 3


@pytest.mark.parametrize(
    "start",
    [
        ["forced.m", "--seed", 7, "--set", "m=0.3"],
        ["forced.m", "--sweep", "dt=0.1,0.07", "--sweep", "m=1,2,3"],
        [
            EXAMPLES / "allen_cahn_surface.m",
            "--geometry",
            EXAMPLES / "shapes/peanut.m",
            "--set",
            "waist=0.3",
            "--set",
            "niter=1",
        ],
    ],
    ids=["noise and time", "sweep", "surface"],
)
def test_a_run_resumed_in_place_writes_the_same_bytes(sphere, start):
    sphere(*start, "--steps", 12, "--every", 3, "-o", "whole.nc")
    sphere(*start, "--steps", 6, "--every", 3, "-o", "parts.nc")
    Path("forced.m").unlink()
    sphere("--resume", "parts.nc", "--steps", 6, "--every", 3, "-o", "./parts.nc")
    assert Path("parts.nc").read_bytes() == Path("whole.nc").read_bytes()


def test_vulkan_resumes_exactly_and_agrees_with_the_cpu(sphere):
    for device in ("cpu", "vulkan"):
        sphere(SPOTS, "--steps", 8, "-o", f"{device}.nc", device=device)
    sphere(SPOTS, "--steps", 3, "-o", "first.nc", device="vulkan")
    sphere(SPOTS, "--resume", "first.nc", "--steps", 5, "-o", "second.nc", device="vulkan")
    assert Path("second.nc").read_bytes() == Path("vulkan.nc").read_bytes()
    xr.testing.assert_allclose(xr.load_dataset("vulkan.nc").u, xr.load_dataset("cpu.nc").u, atol=2e-5)


def test_resuming_with_other_parameters_records_both(sphere):
    sphere("tilted.m", "--set", "gain=2", "--steps", 2, "-o", "a.nc")
    sphere("--resume", "a.nc", "--set", "gain=3", "--set", "dt=1", "--steps", 2, "-o", "a.nc")
    sphere("--resume", "a.nc", "--steps", 1, "-o", "a.nc")
    data = xr.load_dataset("a.nc")
    assert data.gain.values.tolist() == [2, 3, 3] and data.time.values.tolist() == [0.5, 2.5, 3.5]
    np.testing.assert_allclose(data.u.max(["lat", "lon"]) / data.u[0].max(), [1, 9, 27], rtol=1e-6)
    # Any frame can be cut out and continued.
    data.isel(time=[0]).to_netcdf("early.nc")
    assert report(sphere("--resume", "early.nc", "--steps", 1, "--json"))["time"] == 0.75


def test_a_parameter_may_have_the_name_of_a_coordinate(sphere):
    Path("order.m").write_text(TILTED.replace("gain", "order"))
    sphere("order.m", "--set", "order=2", "--steps", 1, "-o", "a.nc")
    assert xr.load_dataset("a.nc").order_.item() == 2
    assert report(sphere("--resume", "a.nc", "--steps", 1, "--json"))["parameters"]["order"] == 2


def test_resume_refuses_foreign_damaged_and_mismatched_files(sphere):
    sphere("tilted.m", "--steps", 2, "--every", 1, "-o", "good.nc")
    good = Path("good.nc").read_bytes()

    def refused(message, *arguments, contents=good):
        Path("saved.nc").write_bytes(contents)
        stderr = sphere("--resume", "saved.nc", *arguments, "-o", "good.nc", status=1).stderr
        assert "cannot resume from saved.nc: " in stderr and message in stderr
        assert Path("good.nc").read_bytes() == good

    refused("forced.m differs from its model", "forced.m")
    refused("it has lmax 15, not 31", "--lmax", 31)
    refused("it has seed 1, not 2", "--seed", 2)
    refused("differs from its geometry", "--geometry", EXAMPLES / "shapes/peanut.m")
    refused("does not hold this sweep", "--sweep", "c=1,2")
    refused("not NetCDF", contents=TILTED.encode())
    for length in (0, 3, 200, 1500):
        refused("damaged", contents=good[:length])
    refused("cut short", contents=good[: len(good) // 2])
    refused("cut short", contents=good[:-4])
    refused("checksum", contents=good[:-1])
    refused("checksum", contents=good[:-500] + bytes([good[-500] ^ 1]) + good[-499:])
    refused("checksum", contents=good.replace(b"gain * U", b"gain + U"))
    xr.Dataset({"u": ("x", [1.0])}).to_netcdf("other.nc")
    refused("did not write it", contents=Path("other.nc").read_bytes())
    shutil.copy("good.nc", "later.nc")
    with netCDF4.Dataset("later.nc", "a") as later:
        later.rondo_sphere_format = 2
    refused("it has format 2", contents=Path("later.nc").read_bytes())


def test_a_blow_up_keeps_the_last_good_step_and_replaces_nothing(sphere):
    arguments = ["tilted.m", "--set", "gain=1e10", "--size", 64, "-o", "a.nc", "-o", "a.png", "-o", "a.mp4"]
    result = sphere(*arguments, "--steps", 100, "--json", status=1)
    assert (
        "step 4" in result.stderr and "'u'" in result.stderr and "a.nc and a.png and a.mp4" in result.stderr
    )
    data = xr.load_dataset("a.nc")
    assert data.step.values.tolist() == [3] and data.u.max() == pytest.approx(5**0.5 * 1e30, rel=0.01)
    assert probe("a.mp4")["nb_read_frames"] == "4" and pixels("a.png").size > 0

    sphere(*arguments, "--steps", 1)
    before = {name: Path(name).read_bytes() for name in ("a.nc", "a.png", "a.mp4")}
    assert "a.partial.nc and a.partial.png" in sphere(*arguments, "--steps", 100, status=1).stderr
    assert "a.partial2.nc" in sphere("--resume", "a.nc", "-o", "a.nc", status=1).stderr
    assert before == {name: Path(name).read_bytes() for name in before}
    assert xr.load_dataset("a.partial2.nc").step.values.tolist() == [1, 3]


@pytest.mark.parametrize("ending", ["nc", "png", "mp4"])
def test_a_full_disk_leaves_the_old_file(sphere, ending):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    old = Path(f"a.{ending}")
    old.write_text("old")
    result = sphere("tilted.m", "--steps", 1, "-o", old, device="cpu", status=1, preexec_fn=limit)
    assert f"cannot write {old}" in result.stderr and old.read_text() == "old"


def test_ctrl_c_keeps_what_was_computed(sphere, bin_dir):
    terminal, stderr = pty.openpty()
    command = [bin_dir / "rondo", "sphere", "forced.m", "--lmax", 15, "--steps", 10**12, "--threads", 1]
    command += ["--device", DEVICE, "--size", 64, "-o", "a.nc", "-o", "a.mp4"]

    def foreground():  # A shell's background job inherits an ignored SIGINT.
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def read_until(text):
        shown = b""
        while text not in shown:
            assert select.select([terminal], [], [], 300)[0], shown
            shown += os.read(terminal, 4096)
        return shown

    process = subprocess.Popen(list(map(str, command)), stderr=stderr, preexec_fn=foreground)
    os.close(stderr)
    try:
        read_until(b"%  step ")  # The progress bar.
        os.killpg(process.pid, signal.SIGINT)
        shown = read_until(b"a.nc and a.mp4")
        assert process.wait(timeout=300) == 1
    finally:
        process.kill()
        os.close(terminal)
    step = int(xr.load_dataset("a.nc").step.item())
    assert f"interrupted at step {step}.".encode() in shown and probe("a.mp4")["nb_read_frames"] == "2"
    sphere("forced.m", "--steps", step, "-o", "b.nc")
    assert Path("a.nc").read_bytes() == Path("b.nc").read_bytes()


def jet(level):
    """MATLAB's colour map, for levels from 0 to 1."""
    return 255 * np.clip(1.5 - np.abs(4 * level[..., None] - [3, 2, 1]), 0, 1)


def centres(count):
    return (2 * np.arange(count) + 1) / count - 1


def test_a_map_shows_each_value_at_its_place(sphere):
    sphere(
        "tilted.m",
        "--steps",
        0,
        "-o",
        "a.png",
        "--projection",
        "map",
        "--size",
        200,
        "--colormap",
        "jet",
        "--range=-3,3",
    )
    image = panel(pixels("a.png"))
    assert image.shape == (100, 200, 3)
    lat, lon = -centres(100)[:, None] * np.pi / 2, centres(200) * np.pi
    assert np.abs(image - jet((np.sin(lat) + 2 * np.cos(lat) * np.sin(lon) + 3) / 6)).max() < 4


def test_mollweide_gives_equal_areas(sphere):
    sphere(
        "tilted.m",
        "--steps",
        0,
        "-o",
        "a.png",
        "--projection",
        "mollweide",
        "--size",
        300,
        "--colormap",
        "jet",
        "--range",
        "1,1.01",
    )
    image = panel(pixels("a.png"))
    red, blue = (np.sum(image[..., 0] - image[..., 2] > 0), np.sum(image[..., 2] - image[..., 0] > 0))
    # The cap in which sqrt(5) cos(angle) exceeds 1.
    assert red / (red + blue) == pytest.approx((1 - 1.005 / 5**0.5) / 2, abs=0.004)


def test_a_globe_is_seen_from_the_camera_with_north_up(sphere):
    sphere(
        "tilted.m",
        "--steps",
        0,
        "-o",
        "a.png",
        "--camera",
        "30,40",
        "--size",
        200,
        "--colormap",
        "jet",
        "--range=-3,3",
    )
    image = panel(pixels("a.png"))
    assert image.shape == (198, 198, 3)
    right, up = np.meshgrid(centres(198), -centres(198))
    inside = right**2 + up**2 < 0.9
    near = np.sqrt(np.maximum(1 - right**2 - up**2, 0))
    lat, lon = np.radians([30, 40])
    z = near * np.sin(lat) + up * np.cos(lat)
    y = (near * np.cos(lat) - up * np.sin(lat)) * np.sin(lon) + right * np.cos(lon)

    def hue(colours):  # Lighting changes neither this nor the order of the channels.
        return (colours - colours.min(axis=1, keepdims=True)) / np.ptp(colours, axis=1, keepdims=True)

    assert np.abs(hue(image[inside]) - hue(jet((z + 2 * y + 3) / 6)[inside])).max() < 0.04


def test_a_geometry_is_drawn_as_its_surface(sphere):
    shape = ["--geometry", EXAMPLES / "shapes/ellipsoid.m", "--set", "ax=2", "--set", "az=0.5"]
    result = sphere(
        "tilted.m",
        *shape,
        "--steps",
        0,
        "-o",
        "a.png",
        "-o",
        "a.nc",
        "--camera",
        "0,90",
        "--size",
        202,
        "--colormap",
        "jet",
    )
    assert "only drawn" in result.stderr
    image = panel(pixels("a.png"))
    assert image.shape[:2] == pytest.approx((50, 200), abs=2)
    assert np.sum(np.ptp(image, axis=2) > 40) == pytest.approx(np.pi * 25 * 100, rel=0.04)
    data = xr.load_dataset("a.nc")
    assert abs(data.gz - 0.5 * np.sin(np.radians(data.lat))).max() < 1e-5


def test_a_movie_has_a_frame_at_each_interval_and_turns(sphere):
    sphere(
        "tilted.m",
        "--steps",
        7,
        "--every",
        2,
        "--size",
        101,
        "--fps",
        12,
        "--rotate",
        180,
        "--camera",
        "0,90",
        "--colormap",
        "jet",
        "-o",
        "a.mp4",
    )
    stream = probe("a.mp4")
    assert (stream["codec_name"], stream["pix_fmt"]) == ("h264", "yuv420p")
    assert (stream["nb_read_frames"], stream["r_frame_rate"]) == ("5", "12/1")
    subprocess.run(["ffmpeg", "-v", "error", "-i", "a.mp4", "%d.png"], check=True)
    first, last = (panel(pixels(name)).mean(axis=(0, 1)) for name in ("1.png", "5.png"))
    assert first[0] > first[2] + 50 and last[2] > last[0] + 50  # From the side of +y to that of -y.


def test_a_missing_ffmpeg_is_found_before_the_run(sphere, tmp_path):
    result = sphere(
        "tilted.m", "--steps", 10**12, "-o", "a.nc", "-o", "a.mp4", env={"PATH": tmp_path}, status=1
    )
    assert "need the program ffmpeg" in result.stderr and not Path("a.nc").exists()


def test_other_commands_do_not_load_netcdf(bin_dir):
    libraries = subprocess.run(["ldd", bin_dir / "rondo"], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in libraries and "netcdf" not in libraries


def test_a_sweep_matches_its_runs_alone(sphere):
    sweep = ["--sweep", "b=0.9,1.2", "--sweep", "a=0.1:0.1:0.3"]
    runs = report(sphere(SPOTS, *sweep, "--steps", 10, "-o", "sweep.nc", "--json"))["runs"]
    assert [(run["parameters"]["b"], run["parameters"]["a"]) for run in runs] == [
        (b, a) for b in (0.9, 1.2) for a in (0.1, 0.2, 0.3)
    ]
    data = xr.load_dataset("sweep.nc")
    assert data.u.dims == ("time", "b", "a", "lat", "lon")
    alone = report(
        sphere(SPOTS, "--set", "b=1.2", "--set", "a=0.2", "--steps", 10, "-o", "alone.nc", "--json")
    )
    np.testing.assert_allclose(data.v.sel(b=1.2, a=0.2), xr.load_dataset("alone.nc").v, atol=1e-5)
    assert runs[4]["fields"]["v"] == pytest.approx(alone["fields"]["v"], abs=1e-5)


def test_a_contact_sheet_has_the_last_axis_across(sphere):
    style = ["--projection", "map", "--size", 100, "--colormap", "jet", "--range", "0,8000"]
    sphere(
        "tilted.m", "--sweep", "gain=1,2", "--sweep", "c=1000,2000,4000", "--steps", 1, *style, "-o", "a.png"
    )
    image = pixels("a.png")
    coloured = np.ptp(image, axis=2) > 100

    def middles(line):
        edges = np.flatnonzero(np.diff(line)).reshape(-1, 2)
        return [(first + last) // 2 for first, last in edges if last - first >= 50]

    rows = middles(coloured.any(axis=1))
    seen = image[np.ix_(rows, middles(coloured[rows[0]]))]
    np.testing.assert_allclose(seen, jet(np.outer([1, 2], [1, 2, 4]) / 8), atol=4)


def test_a_sweep_outlives_the_runs_that_blow_up(sphere):
    result = sphere(
        "tilted.m",
        "--sweep",
        "gain=1,1e10",
        "--steps",
        6,
        "-o",
        "a.nc",
        "-o",
        "a.png",
        "--size",
        64,
        "--json",
    )
    assert "1 of the 2 runs blew up" in result.stderr
    for runs in (report(result)["runs"], report(sphere("--resume", "a.nc", "--steps", 0, "--json"))["runs"]):
        assert [(run["blow_up"], run["time"]) for run in runs] == [
            (None, 1.5),
            ({"step": 4, "field": "u"}, 0.75),
        ]
    data = xr.load_dataset("a.nc")
    assert data.blow_up_step.values.tolist() == [[-1, 4]] and np.isfinite(data.u).all()
    stderr = sphere("tilted.m", "--sweep", "gain=1e10,1e20", "--steps", 10**12, status=1).stderr
    assert "every run blew up, first the field 'u' at step 2 with gain = 1e+20" in stderr


@pytest.mark.parametrize(
    ("ranks", "gains"), [(2, "0.5,2,1,1e10,3"), (3, "2,1e10")], ids=["uneven", "idle rank"]
)
def test_ranks_share_a_sweep_and_resume_it(sphere, mpirun, ranks, gains):
    start = ["tilted.m", "--sweep", f"gain={gains}", "--every", 3]
    alone = report(sphere(*start, "--steps", 9, "-o", "alone.nc", "--json"))
    sphere(*start, "--steps", 3, "-o", "shared.nc")
    result = mpirun(
        *[["--resume", "shared.nc", "--steps", 6, "--every", 3, "-o", "shared.nc", "--json"]] * ranks
    )
    assert result.returncode == 0 and result.stderr.count("Device: ") == 1, result.stderr
    assert report(result)["ranks"] == ranks
    for ours, theirs in zip(report(result)["runs"], alone["runs"], strict=True):
        assert ours.pop("fields")["u"]["max"] == pytest.approx(theirs.pop("fields")["u"]["max"], rel=1e-5)
        assert ours == theirs
    shared, whole = (xr.load_dataset(name).drop_vars("checksum") for name in ("shared.nc", "alone.nc"))
    for data in (shared, whole):
        scale = abs(data.u).max(["lat", "lon"])
        data.update({"u": data.u / scale, "U": data.U / scale})
    xr.testing.assert_allclose(shared, whole, atol=1e-5)


def test_a_failing_rank_ends_the_job_with_one_message(mpirun):
    Path("a.nc").write_text("old")
    arguments = ["--sweep", "gain=1,2,3", "--steps", 10**12, "-o", "a.nc"]
    result = mpirun(["tilted.m", *arguments], ["absent.m", *arguments], ["tilted.m", *arguments])
    assert result.returncode == 1 and result.stderr.count("rondo: ") == 1
    assert "rondo: rank 1: cannot read absent.m" in result.stderr and Path("a.nc").read_text() == "old"


def test_a_file_with_windows_line_ends_resumes_its_own_run(sphere):
    Path("windows.m").write_text("\ufeff% Crème" + TILTED, encoding="utf-8", newline="\r\n")
    sphere("windows.m", "--steps", 1, "-o", "a.nc")
    assert report(sphere("windows.m", "--resume", "a.nc", "--steps", 1, "--json"))["step"] == 2
