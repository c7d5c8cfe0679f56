"""What can be proved of the drivers and the kernels with no GPU."""

import ctypes
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gpu_budgets import excesses, missing_instructions
from gpu_nvrtc import Compiler
from gpu_support import PLAIT, ROOT, SHARED, rerun

import plait

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
HAS_TOOLKIT = (TOOLKIT / "include/cublas_v2.h").exists()
HAS_OPENCL = any(device.name == "opencl:0" for device in plait.devices())
CXX = [os.environ.get("CXX", "c++"), "-std=c++20", "-w", f"-I{TOOLKIT}/include", f"-I{ROOT}/src"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "plait"
DIGITS = ["run", ROOT / "examples/digits/digits.onnx", "-i", ROOT / "examples/digits/seven.png"]

needs_opencl = pytest.mark.skipif(not HAS_OPENCL, reason="there is no OpenCL device")
needs_oclgrind = pytest.mark.skipif(not shutil.which("oclgrind"), reason="there is no Oclgrind")
needs_headers = pytest.mark.skipif(
    not Path("/usr/include/CL/cl.h").exists(), reason="there are no OpenCL headers"
)


def program(*arguments, status=0, **environment):
    done = subprocess.run(
        [PLAIT, *arguments], env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """The environment in which `cuda` is the stand-in of cuda/stand_in.cpp."""
    if not HAS_TOOLKIT:
        pytest.skip(f"the stand-in for CUDA needs the toolkit, in {TOOLKIT}")
    folder = tmp_path_factory.mktemp("cuda")
    library = folder / "libcuda.so.1"
    source = ROOT / "tests/gpu/cuda/stand_in.cpp"
    subprocess.run([*CXX, "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
    for name in ["libnvrtc.so.12", "libnvrtc.so.13", "libcublas.so.12", "libcublas.so.13"]:
        (folder / name).symlink_to(library)
    built_ins = source.with_name("built_ins.hpp")
    compiler = f"{CXX[0]} -std=c++20 -w -O1 -ffp-contract=off -shared -fPIC -Wl,-Bsymbolic"
    compiler += " -fsanitize=alignment -fsanitize-undefined-trap-on-error"  # as a GPU faults
    headers = built_ins.read_bytes() + source.with_name("thread.hpp").read_bytes()
    objects = CACHE / "stand-in" / hashlib.sha256(compiler.encode() + headers).hexdigest()[:16]
    objects.mkdir(parents=True, exist_ok=True)
    return {
        "LD_LIBRARY_PATH": str(folder),
        "STAND_IN_NVRTC": str(TOOLKIT / "lib64/libnvrtc.so"),
        "STAND_IN_CXX": f"{compiler} -include {built_ins}",
        "STAND_IN_OBJECTS": str(objects),
    }


@needs_headers
@pytest.mark.simulated
def test_declarations_agree_with_the_vendors_headers():
    toolkit = ["-DPLAIT_HAS_TOOLKIT"] if HAS_TOOLKIT else []
    subprocess.run([*CXX, *toolkit, "-fsyntax-only", ROOT / "tests/gpu/cuda/declarations.cpp"], check=True)
    if not HAS_TOOLKIT:
        pytest.skip(f"OpenCL's agree, but there is no CUDA toolkit in {TOOLKIT}")
    exported = ctypes.CDLL(TOOLKIT / "lib64/stubs/libcuda.so") if plait.missing_devices() else None
    names = re.findall(r"X\((cu[A-Z]\w+),", (ROOT / "src/backends/gpu/drivers/cuda_api.hpp").read_text())
    assert names
    assert exported is None or all(hasattr(exported, name) for name in names)


@pytest.mark.simulated
def test_every_kernel_runs_through_the_cuda_driver_and_keeps_to_its_budget(stand_in, tmp_path):
    rerun("small or large or library or codelets", "cuda", STAND_IN_SOURCES=str(tmp_path), **stand_in)
    compiler = Compiler(TOOLKIT / "lib64/libnvrtc.so", CACHE / "nvrtc-passed")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        kernels = list(pool.map(compiler.compile, [file.read_text() for file in tmp_path.iterdir()]))
    files = (ROOT / "src/backends/gpu/kernels").glob("*.cl")
    written = {name for file in files for name in re.findall(r"^KERNEL void (\w+)", file.read_text(), re.M)}
    assert {kernel.name for kernel in kernels} == written
    assert [excess for kernel in kernels for excess in excesses(kernel)] == []
    assert list(missing_instructions(kernels)) == []


@needs_opencl
@needs_oclgrind
@pytest.mark.simulated
def test_oclgrind_finds_no_race_or_stray_access(tmp_path):
    log = tmp_path / "log"
    rerun("small", "opencl", "oclgrind", "--data-races", "--uniform-writes", "--check-api", "--log", log)
    assert log.read_text() == ""


@needs_oclgrind
@pytest.mark.simulated
def test_threads_build_and_load_opencl_programs_in_turn(tmp_path):
    """Oclgrind crashes if they do not."""
    script = """if True:
        import numpy as np, plait.bp
        for states in range(2, 9):
            graph = plait.bp.FactorGraph()
            ring = graph.add_variables(6, states)
            graph.add_tables(np.stack([ring, np.roll(ring, 1)], 1), np.ones((6, states, states)))
            plait.bp.Solver(graph, device="opencl", method="bp", threads=8)
    """
    environment = os.environ | {"PLAIT_CACHE_DIR": str(tmp_path)}
    for turn in range(5):
        subprocess.run(["oclgrind", sys.executable, "-c", script], env=environment, check=True)
        for entry in sorted((tmp_path / "kernels").iterdir())[turn::7]:
            entry.unlink()


@pytest.mark.simulated
def test_onnx_runtimes_provider_means_cuda(stand_in):
    code = """if True:
        import sys, numpy as np, plait.onnxruntime as ort
        cuda, cpu = ort.get_available_providers()
        assert (cuda, ort.get_device()) == ("CUDAExecutionProvider", "GPU")
        for providers, used in [([cuda], [cuda, cpu]), (None, [cpu]), ([(cuda, {"device_id": 99})], [cpu])]:
            session = ort.InferenceSession(sys.argv[1], providers=providers)
            assert session.get_providers() == used
            assert abs(session.run(None, {"image": np.ones((1, 1, 8, 8), "f4")})[0].sum() - 1) < 1e-5
        ort.InferenceSession(sys.argv[1], providers=providers, enable_fallback=False)
    """
    done = subprocess.run(
        [sys.executable, "-c", code, DIGITS[1]], env=os.environ | stand_in, capture_output=True, text=True
    )
    assert "Falling back to ['CPUExecutionProvider']" in done.stdout, done.stderr
    assert "EPFail" in done.stderr


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("cuInit", "the device cuda is not available: CUDA could not start"),
        ("nvrtcCompileProgram", "NVRTC could not build a kernel (the stand-in's error): the stand-in's log"),
        ("cuModuleLoadData", "CUDA could not load a kernel"),
        ("cuMemAlloc_v2", "CUDA could not allocate"),
        ("cuMemHostAlloc", "CUDA could not pin memory"),
        ("cuLaunchKernel", "CUDA could not launch a kernel"),
        ("cuStreamSynchronize", "CUDA could not"),
    ],
)
@pytest.mark.simulated
def test_a_failure_of_cuda_is_the_machines(stand_in, function, message, tmp_path):
    done = program(
        *DIGITS,
        "--device",
        "cuda",
        status=1,
        STAND_IN_FAILS=function,
        PLAIT_CACHE_DIR=str(tmp_path),
        **stand_in,
    )
    assert message in done.stderr


@pytest.mark.simulated
def test_graphs_memory_and_shared_arrays(stand_in):
    assert "only the stand-in" not in rerun("driver", "cuda", **stand_in)


def copy_of_stand_in(stand_in, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(Path(stand_in["LD_LIBRARY_PATH"], "libcuda.so.1"), file)


@pytest.mark.parametrize(
    ("variable", "files"),
    [
        ("PYTHONPATH", ["nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/lib/libcublas.so.13"]),
        ("PYTHONPATH", ["nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cublas/lib/libcublas.so.12"]),
        ("CONDA_PREFIX", ["lib/libnvrtc.so.12", "lib/libcublas.so.13"]),
        (
            "the program's place",
            [f"lib/python3.12/site-packages/nvidia/cu13/lib/lib{stem}.so.13" for stem in ("nvrtc", "cublas")],
        ),
    ],
)
@pytest.mark.simulated
def test_libraries_are_found_where_installers_put_them_and_are_named(stand_in, variable, files, tmp_path):
    nvrtc, cublas = (copy_of_stand_in(stand_in, tmp_path / file) for file in files)
    environment = {"LD_LIBRARY_PATH": copy_of_stand_in(stand_in, tmp_path / "driver/libcuda.so.1").parent}
    command = [sys.executable, "-c", "import plait; print(plait.devices())"]
    if variable == "PYTHONPATH":
        environment[variable] = os.pathsep.join([*filter(None, [os.environ.get(variable)]), str(tmp_path)])
    elif variable == "CONDA_PREFIX":
        environment[variable] = tmp_path
    else:
        (tmp_path / "bin").mkdir()
        command = [shutil.copy(PLAIT, tmp_path / "bin"), "devices"]
    listing = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True).stdout
    assert f"NVRTC 0.0: {nvrtc}; cuBLAS: {cublas}" in listing


@pytest.mark.simulated
def test_what_was_missing_is_sought_again(stand_in, tmp_path):
    """A driver for CUDA 12 has no use for the toolkit of 13, so at first there is no NVRTC."""
    script = """if True:
        import os, shutil, sys, numpy as np, plait, pytest
        def described():
            return {device.name: device.description for device in plait.devices()}
        os.environ["STAND_IN_FAILS"] = "cuInit"
        assert "cuda:0" not in described()
        del os.environ["STAND_IN_FAILS"]
        if "NVRTC 12" in described()["cuda:0"]:
            sys.exit("this machine has CUDA 12")
        assert "NVRTC was not found; install plait[cuda]" in described()["cuda:0"]
        assert "cuBLAS was not found" in described()["cuda:0"]
        with pytest.raises(plait.MachineError, match="NVRTC was not found"):
            plait.matmul(np.eye(2), np.eye(2), device="cuda")
        shutil.copy(sys.argv[1], os.environ["CONDA_PREFIX"] + "/lib/libnvrtc.so.12")
        assert plait.matmul(np.eye(2), np.eye(2), device="cuda").tolist() == [[1, 0], [0, 1]]
    """
    driver = copy_of_stand_in(stand_in, tmp_path / "lib/libcuda.so.1")
    more = {"LD_LIBRARY_PATH": driver.parent, "CONDA_PREFIX": tmp_path, "STAND_IN_VERSION": "12040"}
    done = subprocess.run(
        [sys.executable, "-c", script, driver],
        env=os.environ | stand_in | more,
        capture_output=True,
        text=True,
    )
    if done.stderr == "this machine has CUDA 12\n":
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr


@pytest.mark.simulated
def test_kernels_come_from_the_disk_cache_unless_it_is_damaged(stand_in, tmp_path):
    def run(**more):
        return program(
            *DIGITS, "--device", "cuda", "--top", "1", PLAIT_CACHE_DIR=str(tmp_path), **stand_in, **more
        ).stdout

    answer = run()
    assert run(STAND_IN_FAILS="nvrtcCompileProgram") == answer
    for entry in (tmp_path / "kernels").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    run(status=1, STAND_IN_FAILS="nvrtcCompileProgram")
    assert run() == answer


def test_a_missing_driver_is_named_and_never_replaced_by_the_cpu(tmp_path):
    hidden = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": "", "CUDA_VISIBLE_DEVICES": "-1"}
    listing = json.loads(program("devices", "--json", **hidden).stdout)
    assert [device["name"] for device in listing["devices"]] == ["cpu", "reference", "model"]
    for missing in listing["missing"]:
        done = program(*DIGITS, "--device", missing["name"], status=1, **hidden)
        assert f"the device {missing['name']} is not available: {missing['description']}" in done.stderr
    assert len(listing["missing"]) == 2


def test_device_numbers_are_checked(gpu):
    assert f"the last is {gpu}:" in program(*DIGITS, "--device", f"{gpu}:99", status=1).stderr
    assert "a number must follow the colon" in program(*DIGITS, "--device", f"{gpu}:one", status=2).stderr


@needs_opencl
def test_opencl_on_a_cpu_says_so():
    is_cpu = any(device.name == "opencl:0" and "a CPU" in device.description for device in plait.devices())
    assert ("opencl:0 is not a GPU" in program(*DIGITS, "--device", "opencl").stderr) == is_cpu


@pytest.mark.skipif(not (SHARED / "cases").is_dir(), reason=f"there is no {SHARED}; set PLAIT_SHARED")
def test_the_awkward_onnx_cases(gpu):
    subprocess.run(
        [sys.executable, SHARED / "check_cases.py", PLAIT, SHARED / "cases/onnx", "--", "--device", gpu],
        check=True,
    )
