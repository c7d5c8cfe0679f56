import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from bench.peers import glued_receiver
from bench.radio_example import radio, receiver

FOLDER = Path(receiver.__file__).parent


@pytest.fixture(scope="module")
def frames():
    return radio.transmit(2000, 12.5, np.random.default_rng(1))


@pytest.fixture(scope="module")
def ours():
    return receiver.Receiver()


def first(count, frames):
    return radio.Frames(*(array[:count] for array in vars(frames).values()))


def test_the_code_is_regular_and_what_is_sent_satisfies_it(frames):
    checks = radio.parity_checks()
    assert checks.shape == (288, 6)
    assert set(np.bincount(checks.ravel())) == {3}
    assert not np.any(frames.bits[:, checks].sum(axis=2) % 2)
    assert abs(frames.bits.mean() - 0.5) < 0.01


def test_the_receiver_is_told_the_true_channel_and_noise(frames):
    axes = radio.UNIT * np.array([1, 3, -1, -3])[2 * frames.bits[:, 0::2] + frames.bits[:, 1::2]]
    error = frames.received.astype(complex)
    for d in range(frames.channel.shape[2]):
        error[:, d : d + radio.CARRIERS] -= frames.channel[:, :, d] * (axes[:, 0::2] + 1j * axes[:, 1::2])
    assert np.mean(abs(error) ** 2) == pytest.approx(frames.noise.mean(), rel=0.02)
    assert np.mean(abs(frames.received[:, 2:-2]) ** 2) == pytest.approx(1 + 10**-1.25, rel=0.05)


def test_it_decodes_as_scipy_onnx_runtime_and_numpy_do(frames, ours):
    frames = first(600, frames)
    (bits, rounds), (glued_bits, glued_rounds) = ours(frames), glued_receiver.radio_receiver(1)(frames)
    # Rounding may tip a frame that is on the edge.
    assert np.count_nonzero(frames.lost(bits) != frames.lost(glued_bits)) <= 2
    assert np.count_nonzero(rounds != glued_rounds) <= 6
    assert set(rounds) == {1, 2, 3, 4}


@pytest.mark.parametrize("off", [{"equaliser": False}, {"network": None}, {"decoder": False}, {"rounds": 1}])
def test_every_stage_saves_frames(frames, ours, off):
    lost, lost_without = (
        frames.lost(each(frames)[0]) for each in (ours, receiver.Receiver(receiver.Stages(**off)))
    )
    # McNemar's test, at three standard deviations.
    assert lost_without.sum() - lost.sum() > 3 * np.sqrt(np.sum(lost != lost_without))


def test_the_receiver_in_cpp_decodes_as_the_one_in_python_does(frames, ours, tmp_path):
    subprocess.run([sys.executable, FOLDER / "radio.py", tmp_path], check=True)
    program = Path(os.environ["PLAIT"]).resolve().with_name("example_receiver")
    output = subprocess.check_output([program, tmp_path], text=True)
    bits, rounds = ours(frames)
    assert list(map(int, re.findall(r"\d+", output)[:3])) == [frames.lost(bits).sum(), 2000, rounds.sum()]


def check_device(device, frames, ours):
    few = first(12, frames)
    (bits, rounds), (expected_bits, expected_rounds) = receiver.Receiver(device=device)(few), ours(few)
    assert max(expected_rounds) > 1
    np.testing.assert_array_equal(rounds, expected_rounds)
    np.testing.assert_array_equal(few.lost(bits), few.lost(expected_bits))


@pytest.mark.parametrize("device", ["reference", "model"])
def test_other_devices_give_the_same_frames(frames, ours, device):
    check_device(device, frames, ours)


@pytest.mark.filterwarnings(
    "error:.*runs on the host", "ignore:.*host. 2 x compute set .only CUDA compiles codelets.$"
)
def test_a_gpu_gives_the_same_frames(frames, ours, gpu):
    check_device(gpu, frames, ours)


COUNTER = """
#include <atomic>
#include <cstddef>
static std::atomic<long> count;
extern "C" {
void* __libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
long allocations() { return count; }
void* malloc(size_t n) { return ++count, __libc_malloc(n); }
void* calloc(size_t n, size_t each) { return ++count, __libc_calloc(n, each); }
void* realloc(void* old, size_t n) { return ++count, __libc_realloc(old, n); }
void* aligned_alloc(size_t align, size_t n) { return ++count, __libc_memalign(align, n); }
int posix_memalign(void** out, size_t align, size_t n) { return *out = aligned_alloc(align, n), 0; }
}
"""
COUNT = """
import ctypes, numpy, radio, receiver
allocations = ctypes.CDLL(None).allocations
before = allocations()
ours = receiver.Receiver(threads=2)
_, rounds = ours.connect(radio.transmit(100, 11, numpy.random.default_rng(0)))
ours.engine.run()
after_first = allocations()
for _ in range(99):
    ours.engine.run()
after_all = allocations()
print(after_first - before, after_all - after_first, rounds.min(), rounds.max())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it counts through glibc's allocator")
def test_a_frame_allocates_nothing(tmp_path):
    counter = tmp_path / "counter.so"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", counter], input=COUNTER.encode(), check=True
    )
    environment = {
        **os.environ,
        "LD_PRELOAD": str(counter),
        "PYTHONPATH": os.pathsep.join([str(FOLDER), *sys.path]),
    }
    output = subprocess.check_output([sys.executable, "-c", COUNT], env=environment)
    in_set_up, in_frames, fewest_rounds, most_rounds = map(int, output.split())
    assert in_set_up > 1000
    assert (in_frames, fewest_rounds, most_rounds) == (0, 1, 4)


def test_training_gives_a_network_as_good_as_the_bundled_one(frames, ours, tmp_path):
    subprocess.run([sys.executable, FOLDER / "train_network.py", tmp_path / "new.onnx"], check=True)
    retrained = receiver.Receiver(receiver.Stages(network=tmp_path / "new.onnx"))
    assert frames.lost(retrained(frames)[0]).sum() <= 1.1 * frames.lost(ours(frames)[0]).sum()


def test_the_plot_has_a_curve_for_each_stage(tmp_path):
    command = [sys.executable, FOLDER / "error_rates.py", "--frames", "40", "-o", tmp_path / "plot.svg"]
    table = np.loadtxt(subprocess.check_output(command, text=True).splitlines()[1:-1])
    curves = ElementTree.parse(tmp_path / "plot.svg").findall("{*}polyline")
    assert [len(curve.get("points").split()) for curve in curves] == list(np.sum(table[:, 1:] > 0, axis=0))
    assert table[-1, -1] < table[0, -1]
