"""One kernel source on four targets: the standard set, and the kernels that the examples generate.

RONDO_ALL_KERNELS=1 compiles every kernel of the examples instead of one of each family, and takes the whole standard
set's CUDA as far as machine code.
"""

import os
import re
import struct
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import example_kernels
import pytest
import rondo as ro
from kernel_code import (
    EXTENSIONS,
    export,
    find_spirv_val,
    has_matrix_product,
    nvrtc,
    on_one_core,
    read_interface,
)
from saved_file import kernel_sources

EVERYTHING = bool(os.environ.get("RONDO_ALL_KERNELS"))
FAMILIES = """attention_decode convolution dense_attention_tiled fft legendre_analysis legendre_synthesis
    linear_scan loop map matmul_tiled matvec nearest rings row sample scatter_add sort"""
MATRICES = "cooperative_matrix/"
DEFAULT_BINDINGS = 8  # WebGPU's limit.


@dataclass
class Kernel:
    path: Path
    threads: int
    arguments: list
    slots: int  # How many buffers are bound.


@pytest.fixture(scope="module")
def manifests(rondo, tmp_path_factory):
    """The folder of all four exports, and the manifests' entries by target and name."""
    folder = tmp_path_factory.mktemp("standard")
    return folder, {
        target: {file.removesuffix(extension): entry for file, entry in export(rondo, folder, target).items()}
        for target, extension in EXTENSIONS.items()
    }


@pytest.fixture(scope="module")
def standard(manifests):
    folder, by_target = manifests

    def kernel(name, entry):
        # A target chooses its own tiles, and so its own number of workgroups.
        words = ["workgroups" if word == entry["workgroups"] else word for word in entry["arguments"]]
        slots = sum(binding["slot"] is not None for binding in entry["bindings"])
        return Kernel(folder / entry["file"], entry["threads"], words, slots)

    return {
        target: {name: kernel(name, entry) for name, entry in entries.items()}
        for target, entries in by_target.items()
    }


@pytest.fixture(scope="module")
def collected(run_program, few_clothes, smollm2, tmp_path_factory):
    """Every kernel of the examples, by target and name, as Slang."""
    folder = tmp_path_factory.mktemp("examples")
    example_kernels.collect(folder, run_program, few_clothes, smollm2)

    def kernel(path):
        threads, slots, arguments = re.match(
            r"// threads: (\d+)\n// bindings: (\d+)\n// arguments: (.*)\n", path.read_text()
        ).groups()
        return Kernel(path, int(threads), arguments.split(), int(slots))

    return {
        target: {path.stem: kernel(path) for path in sorted((folder / target).iterdir())}
        for target in EXTENSIONS
    }


def family_of(name):
    return name.rpartition("_")[0]


def one_of_each_family(kernels):
    """The names of those that have a middling amount fused into them."""
    families = {}
    for name in sorted(kernels, key=lambda name: len(kernels[name].arguments)):
        families.setdefault(family_of(name), []).append(name)
    return [names[len(names) // 2] for names in families.values()]


@pytest.fixture(scope="module")
def generated(collected, run_program):
    names = list(collected["spirv"]) if EVERYTHING else one_of_each_family(collected["spirv"])
    compiled = {}
    for target, kernels in collected.items():
        run_program(
            "parity_probe",
            "compile",
            target,
            *(kernels[name].path for name in names),
            timeout=3600,
            preexec_fn=None if EVERYTHING else on_one_core,
        )
        compiled[target] = {
            name: replace(kernels[name], path=kernels[name].path.with_suffix(EXTENSIONS[target]))
            for name in names
        }
    return compiled


@pytest.fixture(params=["standard", "generated"])
def kernels(request):
    """Compiled kernels, by target and name."""
    return request.getfixturevalue(request.param)


def test_every_target_has_the_whole_standard_set(standard):
    baseline = {name for name in standard["spirv"] if "/" not in name}
    matmuls = {MATRICES + name for name in baseline if name.startswith("matmul_") and name != "matmul_f32"}
    attentions = {MATRICES + name for name in baseline if name.startswith("attention_")}
    assert len(matmuls) >= 17 and len(attentions) >= 8
    assert {target: set(kernels) for target, kernels in standard.items()} == {
        "spirv": baseline | matmuls | attentions,
        "cuda": baseline | matmuls | attentions,
        "wgsl": baseline,
        "metal": baseline | matmuls,
    }


def test_a_manifest_defines_all_that_its_formulas_name(manifests):
    entries = manifests[1]["spirv"]
    assert entries.keys() >= {"add", "scaled_add", "mul", "silu_mul", "cast_f32_f16", "matvec_q6_k"}
    for name, entry in entries.items():
        assert len(entry["arguments"]) <= 32 and not entry["more_arguments"], name
        assert all(f"low({buffer})" in entry["arguments"] for buffer in entry["buffers"]), name
        assert {binding["buffer"] for binding in entry["bindings"]} == entry["buffers"].keys(), name
        named = re.findall(r"\b[a-z_]+\b(?!\()", " ".join([entry["workgroups"], *entry["arguments"]]))
        assert set(named) <= {*entry["buffers"], *entry["parameters"]}, name


@pytest.mark.parametrize("target", EXTENSIONS)
def test_the_bindings_and_parameters_of_scaled_add(manifests, target):
    entry = manifests[1][target]["scaled_add"]
    assert list(entry["parameters"].items()) == [("count", "u32"), ("alpha", "f32")]
    x, y, out = (1, 2, 3) if target in ("wgsl", "metal") else (None, None, None)
    assert entry["bindings"] == [
        {"buffer": "x", "access": "read", "slot": x},
        {"buffer": "y", "access": "read", "slot": y},
        {"buffer": "out", "access": "read_write", "slot": out},
    ]


def test_the_manifests_agree(manifests):
    _, by_target = manifests

    def portable(entry):
        bindings = [(binding["buffer"], binding["access"]) for binding in entry["bindings"]]
        ordered = [list(entry[key].items()) for key in ("buffers", "parameters")]
        return entry["computes"], ordered, bindings, entry["more_arguments"]

    for target, entries in by_target.items():
        for name, entry in entries.items():
            assert portable(entry) == portable(by_target["spirv"][name]), (target, name)
            slots = [binding["slot"] for binding in entry["bindings"]]
            bound = target in ("wgsl", "metal")
            assert slots == (list(range(1, len(slots) + 1)) if bound else [None] * len(slots)), (target, name)


def test_the_entry_points_are_those_of_the_manifests(manifests):
    folder, by_target = manifests
    for entries in by_target.values():
        for entry in entries.values():
            code = read_interface(folder / entry["file"])
            assert (code.entry, code.threads) == (entry["entry"], entry["threads"]), entry["file"]


def test_the_examples_generate_the_same_kernels_for_every_target(collected):
    first = collected["spirv"]
    assert set(map(family_of, first)) >= set(FAMILIES.split())
    for target, kernels in collected.items():
        assert kernels.keys() == first.keys()
        for name, kernel in kernels.items():
            assert kernel.arguments == first[name].arguments, (target, name)


def test_parameters_are_the_same_and_in_the_same_order(kernels):
    words = {name: read_interface(kernel.path).words for name, kernel in kernels["spirv"].items()}
    for target in EXTENSIONS:
        for name, kernel in kernels[target].items():
            code = read_interface(kernel.path)
            assert kernel.arguments == kernels["spirv"][name].arguments, kernel.path
            assert code.words == words[name] and len(code.words) == len(kernel.arguments), kernel.path
            assert code.threads == kernel.threads, kernel.path
            # WGSL lacks a binding that the kernel never uses.
            assert code.slots <= set(range(1, kernel.slots + 1)), kernel.path
            assert target != "metal" or len(code.slots) == kernel.slots, kernel.path
            assert bool(code.slots) == (target in ("wgsl", "metal")), kernel.path


def spirv_val(path):
    command = [find_spirv_val(), "--target-env", "vulkan1.2", "--scalar-block-layout", path]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_spirv_val_accepts_the_spirv(kernels):
    for kernel in kernels["spirv"].values():
        result = spirv_val(kernel.path)
        assert result.returncode == 0, f"{kernel.path}: {result.stderr}"


@pytest.fixture(scope="module")
def wgpu(find_device, run_program):
    """wgpu(kernels, limits) makes a pipeline of each, and returns a line for each: "accepted", or why not."""
    find_device("webgpu")

    def load(kernels, limits):
        lines = "".join(f"{kernel.threads} {kernel.slots} {kernel.path}\n" for kernel in kernels)
        env = {"RONDO_WEBGPU_LIMITS": limits, "RONDO_VALIDATE": 0}
        return run_program("parity_probe", "load", stdin=lines, env=env).stdout

    return load


def test_wgpu_accepts_the_wgsl(kernels, wgpu):
    # On a device, operands share bindings when there are too many. Collected ones lie nowhere, and cannot.
    few = [kernel for kernel in kernels["wgsl"].values() if kernel.slots <= DEFAULT_BINDINGS]
    many = [kernel for kernel in kernels["wgsl"].values() if kernel.slots > DEFAULT_BINDINGS]
    assert wgpu(few, "default") == "accepted\n" * len(few)
    assert wgpu(many, "native") == "accepted\n" * len(many)


@pytest.fixture(scope="module")
def chromium(browser, tmp_path_factory):
    """chromium(sources) returns the errors of its WGSL front end, by the sources' names.

    Unlike wgpu's, it demands that barriers be in uniform control flow, and that constants be finite.
    """
    blank = tmp_path_factory.mktemp("page") / "blank.html"
    blank.touch()
    page = browser.new_page()
    page.goto(blank.as_uri())
    script = """async (sources) => {
        const device = await (await navigator.gpu.requestAdapter()).requestDevice();
        const errors = {};
        for (const [name, code] of Object.entries(sources)) {
            const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
            const error = messages.find(({ type }) => type === "error");
            if (error) errors[name] = error.message;
        }
        return errors;
    }"""
    yield lambda sources: page.evaluate(script, sources)
    page.close()


def test_chromium_accepts_the_wgsl(kernels, chromium):
    assert chromium({name: kernel.path.read_text() for name, kernel in kernels["wgsl"].items()}) == {}


def saved_wgsl(function, path):
    """The kernels that a browser would get, by their numbers."""
    ro.compile(function).save(path, targets=["webgpu"])
    return {str(i): source for i, source in enumerate(kernel_sources(path)[0])}


def test_chromium_accepts_each_kind_of_search(chromium, one_device, tmp_path):
    """Their loops run for as long as the data say, and have barriers."""
    entries, queries, many = ro.randn(2**16, 8), ro.randn(2, 8), ro.randn(64, 8)
    index = ro.search.IvfIndex(entries[:4])
    index.add(entries[:100])
    sources = saved_wgsl(
        lambda: (
            ro.search.topk(queries, entries, 3),
            ro.search.topk(many, entries, 1, "cosine"),
            index.search(queries, k=3, probes=2),
        ),
        tmp_path / "search.rondo",
    )
    for method in ("among_all", "among_bounded", "among_lists", "merge_parts"):
        assert any(method in source for source in sources.values()), method
    assert chromium(sources) == {}


def test_chromium_refuses_a_barrier_that_it_cannot_prove_uniform(standard, chromium):
    source = standard["wgsl"]["sample_draw"].path.read_text()
    assert "uniform control flow" in chromium({"": source.replace("workgroupUniformLoad(", "*(")})[""]


@pytest.mark.parametrize(
    ("count", "dtype", "element"),
    [
        (8, "float32", "vec4<u32>"),
        (7, "float32", "u32"),
        (8, "float16", "u32"),
        (7, "float16", "atomic<u32>"),
    ],
)
def test_a_result_is_bound_as_the_widest_type_that_its_stores_allow(
    one_device, tmp_path, count, dtype, element
):
    x = ro.randn(count)
    [source] = saved_wgsl(lambda: (x + 1).to(getattr(ro, dtype)), tmp_path / "map.rondo").values()
    assert re.findall(r"var<storage, read_write> binding1\w* : array<(.*)>;", source) == [element]


def test_the_standard_set_fits_the_default_bindings(standard):
    assert max(kernel.slots for kernel in standard["wgsl"].values()) <= DEFAULT_BINDINGS


def test_nvrtc_accepts_the_cuda(kernels):
    for kernel in kernels["cuda"].values():
        nvrtc(kernel.path, "syntax")


def test_exported_cuda_becomes_machine_code_under_its_own_name(standard):
    for name in standard["cuda"] if EVERYTHING else ["scaled_add", "matvec_q4_k"]:
        assert f"rondo_{Path(name).name}".encode() in nvrtc(standard["cuda"][name].path, "cubin")


def test_the_checkers_refuse_broken_kernels(standard, wgpu, tmp_path):
    def broken(target, old, new):
        kernel = standard[target]["add"]
        code = kernel.path.read_bytes()
        assert old in code
        (tmp_path / kernel.path.name).write_bytes(code.replace(old, new, 1))
        return replace(kernel, path=tmp_path / kernel.path.name)

    # This takes away the capability of 64-bit integers.
    int64, shader = (struct.pack("<II", 2 << 16 | 17, capability) for capability in (11, 1))
    assert "Int64" in spirv_val(broken("spirv", int64, shader).path).stderr
    assert "w2_0" in wgpu([broken("wgsl", b"w2_0 : u32", b"v2_0 : u32")], "default")
    with pytest.raises(AssertionError, match='no member "w2_0"'):
        nvrtc(broken("cuda", b"uint w2_0;", b"uint v2_0;").path, "syntax")


@pytest.mark.parametrize("target", EXTENSIONS)
def test_only_the_matrix_variants_have_matrix_instructions(standard, target):
    for name, kernel in standard[target].items():
        assert has_matrix_product(kernel.path) == name.startswith(MATRICES), kernel.path
    assert (MATRICES + "matmul_q4_k" in standard[target]) == (target != "wgsl")


def test_the_matrix_instructions_reach_the_ptx(standard):
    assert b"mma.sync" in nvrtc(standard["cuda"][MATRICES + "matmul_f16"].path, "ptx")


def test_baseline_wgsl_enables_nothing(kernels):
    for kernel in kernels["wgsl"].values():
        assert not re.search(r"\b(enable|requires) |\bf16\b|subgroup[A-Z]", kernel.path.read_text()), (
            kernel.path
        )


def test_each_page_that_names_metal_says_that_it_has_never_been_run():
    for page in [example_kernels.ROOT / "README.md", *example_kernels.ROOT.glob("docs/*.md")]:
        text = " ".join(page.read_text().split())
        if re.search(r"\bmetal\b", text, re.IGNORECASE):
            assert re.search(r"Metal.{0,60}generated.{0,40}never been run", text), page.name
