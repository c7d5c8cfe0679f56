"""Exports the models whose shapes change, each with the tool that its users would take.

It needs PyTorch, so run it in an environment of its own:

    pip install torch torchvision optimum-onnx==0.1.0 onnxruntime-genai==0.11.4 onnxscript
    python -m bench.export_jobs [NAME...]
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.export_transformers import FOLDER, chosen_names

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def with_optimum(folder: Path) -> None:
    command = ["optimum.exporters.onnx", "--model", SMOLLM2, "--task", "text-generation-with-past"]
    subprocess.run([sys.executable, "-m", *command, folder], check=True)


def with_genai(folder: Path, precision: str = "fp32") -> None:
    command = ["onnxruntime_genai.models.builder", "-m", SMOLLM2, "-p", precision, "-e", "cpu"]
    subprocess.run([sys.executable, "-m", *command, "-c", folder / "cache", "-o", folder], check=True)


def ssdlite(folder: Path) -> None:
    """With random weights, scaled so that boxes pass the threshold and the suppression has work."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, score_thresh=0.02
    )
    for weights in model.head.classification_head.parameters():
        if weights.dim() == 4:
            torch.nn.init.normal_(weights, 0, 0.12)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    model.head(
        list(model.backbone(torch.rand(4, 3, 320, 320) * 2 - 1).values())
    )  # sets the norms' statistics
    names = {"input_names": ["image"], "output_names": ["boxes", "scores", "labels"]}
    example = ([torch.rand(3, 320, 320)],)
    torch.onnx.export(model.eval(), example, folder / "model.onnx", opset_version=17, dynamo=False, **names)


EXPORTS: dict[str, Callable[[Path], None]] = {
    "smollm2-optimum": with_optimum,
    "smollm2-genai": with_genai,
    "smollm2-4bit": partial(with_genai, precision="int4"),
    "ssdlite": ssdlite,
}


def exported_path(name: str) -> Path:
    return FOLDER / name / "model.onnx"


def main() -> None:
    for name in chosen_names(__doc__, EXPORTS):
        exported_path(name).parent.mkdir(parents=True, exist_ok=True)
        EXPORTS[name](exported_path(name).parent)
        print(exported_path(name))


if __name__ == "__main__":
    main()
