import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import plait

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


def chance_of_seven(folder):
    pixels = np.asarray(Image.open(folder / "seven.png").resize((8, 8), Image.Resampling.BOX), np.float32)
    outputs = plait.load(folder / "digits.onnx").run({"image": pixels[None, None] / 255})
    return outputs["probabilities"][0, 7]


def test_the_package_sees_a_seven():
    assert chance_of_seven(DIGITS) > 0.99


def test_the_network_can_be_trained_again(tmp_path):
    script = shutil.copy(DIGITS / "train.py", tmp_path)
    subprocess.run([sys.executable, script], check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert chance_of_seven(tmp_path) > 0.9


def test_the_program_sees_a_seven():
    arguments = ["run", "digits.onnx", "-i", "seven.png", "--top", "1", "--labels", "labels.txt"]
    output = subprocess.check_output([Path(os.environ["PLAIT"]).resolve(), *arguments], cwd=DIGITS, text=True)
    assert set(output.split()) & set((DIGITS / "labels.txt").read_text().split()) == {"seven"}
