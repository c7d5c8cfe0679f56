import os
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

import plait

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


def test_the_package_sees_a_seven():
    pixels = np.asarray(Image.open(DIGITS / "seven.png").resize((8, 8), Image.Resampling.BOX), np.float32)
    outputs = plait.load(DIGITS / "digits.onnx").run({"image": pixels[None, None] / 255})
    assert outputs["probabilities"][0, 7] > 0.99


def test_the_program_sees_a_seven():
    arguments = ["run", "digits.onnx", "-i", "seven.png", "--top", "1", "--labels", "labels.txt"]
    output = subprocess.check_output([Path(os.environ["PLAIT"]).resolve(), *arguments], cwd=DIGITS, text=True)
    assert set(output.split()) & set((DIGITS / "labels.txt").read_text().split()) == {"seven"}
