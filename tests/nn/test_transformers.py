"""Trained transformers: MiniLM from the hub, and whatever `bench/export_transformers.py` has exported."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io.wavfile
from onnx_models import Net, node, noise, onnx_runtime

import plait
from bench import smollm2, speech
from bench.harness import difference
from bench.transformer_models import MissingError, download, example_inputs, transformer_path

ROOT = Path(__file__).parents[2]


def path_or_skip(name):
    try:
        return transformer_path(name)
    except MissingError as error:
        pytest.skip(f"{name}: {error}")


@pytest.fixture(scope="module")
def minilm():
    return path_or_skip("minilm")


def assert_agrees(model, path, inputs):
    (result,) = model.run(inputs).values()
    assert difference([result, onnx_runtime(path, inputs)[0]]) < 1e-5


def test_minilm_matches_onnx_runtime(minilm):
    model = plait.load(minilm)
    for length in (1, 16, 131, 512):
        assert_agrees(model, minilm, example_inputs("minilm", length))
    batch = {name: np.tile(value, (3, 1)) for name, value in example_inputs("minilm", 21).items()}
    batch["attention_mask"][1, 4:] = batch["attention_mask"][2] = 0
    assert_agrees(model, minilm, batch)


@pytest.mark.skipif(not os.environ.get("PLAIT_TEST_EXPORTS"), reason="heavy; set PLAIT_TEST_EXPORTS=1")
@pytest.mark.parametrize("name", ["vit", "distilgpt2", "bert", "t5-encoder", "dinov2", "whisper-encoder"])
def test_an_export_matches_onnx_runtime(name):
    path = path_or_skip(name)
    assert_agrees(plait.load(path), path, example_inputs(name, 37))


CYCLE = """
import re, sys, numpy as np, plait
model = plait.load(sys.argv[1], threads=1)
for length in range(1, 501):
    model.run({"x": np.ones((length, 64), np.float32)})
    if length in (1, 500):
        print(int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) << 10)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_500_lengths_share_their_weights_and_few_arenas(tmp_path):
    # 16 MiB of weights, and an arena of 8 KiB a row: 8 GiB and 1 GiB, were each length to keep its own.
    nodes = [
        node("MatMul", ["x", "wide"], ["hidden"]),
        node("ReduceMax", ["hidden"], ["peak"], axes=[0]),
        node("MatMul", ["peak", "square"], ["y"]),
    ]
    weights = {"wide": noise(64, 2048), "square": noise(2048, 2048)}
    net = Net(nodes, {"x": noise(1, 64)}, weights, opset=13, shapes={"x": ("length", 64)})
    (tmp_path / "net.onnx").write_bytes(net.proto().SerializeToString())
    output = subprocess.check_output([sys.executable, "-c", CYCLE, tmp_path / "net.onnx"])
    first, last = map(int, output.split())
    assert last - first < 128 << 20


@pytest.mark.usefixtures("minilm")
def test_the_example_ranks_a_paraphrase_first():
    output = subprocess.check_output([sys.executable, ROOT / "examples/embeddings/embed.py"], text=True)
    query, best, *others = output.splitlines()
    assert "guitar" in query
    assert "busker" in best
    assert float(best.split()[0]) > 0.25 > max(float(line.split()[0]) for line in others)


def test_whisper_writes_down_what_piper_says(tmp_path):
    try:
        voice, settings = (download(speech.REPOSITORY, speech.VOICE + suffix) for suffix in ("", ".json"))
    except MissingError as error:
        pytest.skip(f"piper: {error}")
    ids = speech.phoneme_ids(settings, speech.PHONEMES)
    inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.float32([0, 1, 0])}
    scipy.io.wavfile.write(tmp_path / "said.wav", 22050, plait.load(voice).run(inputs)["output"].ravel())
    command = [sys.executable, ROOT / "examples/transcribe/transcribe.py", tmp_path / "said.wav"]
    assert "smooth planks" in subprocess.check_output(command, text=True)


@pytest.mark.skipif(not os.environ.get("PLAIT_TEST_EXPORTS"), reason="heavy; set PLAIT_TEST_EXPORTS=1")
@pytest.mark.parametrize("form", ["optimum", "genai"])
def test_the_chat_remembers_what_was_said(form):
    try:
        path = smollm2.model_path(form)
    except MissingError as error:
        pytest.skip(f"{form}: {error}")
    questions = ["What is the capital of France?", "Which river flows through that city?"]
    options = ["--model", path, "--temperature", "0", "--tokens", "40"]
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/chat/chat.py", *options, *questions], text=True
    )
    assert output.index("Paris") < output.index("Seine")
