"""Exports transformers from their Hugging Face weights to the ONNX files that the benchmark reads.

It needs PyTorch, which nothing else here does, so run it in an environment of its own:

    pip install torch==2.9.1 transformers==4.52.4 onnx onnxscript
    python bench/export_transformers.py [NAME...]
"""

import argparse
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the benchmark reads this module's table, and has no PyTorch
    import torch


class Export(NamedTuple):
    repository: str
    loader: str
    """The class of `transformers` that loads it."""
    inputs: dict[str, tuple[int, ...]]
    """The shapes of an example. Those of two axes hold tokens, and stay open."""
    part: str = ""
    """The attribute that holds the network, if that is not the whole model."""


TEXT: dict[str, tuple[int, ...]] = {"input_ids": (2, 9), "attention_mask": (2, 9)}
PICTURE: dict[str, tuple[int, ...]] = {"pixel_values": (1, 3, 224, 224)}
EXPORTS = {
    "vit": Export("google/vit-base-patch16-224", "AutoModelForImageClassification", PICTURE),
    "distilgpt2": Export("distilbert/distilgpt2", "AutoModelForCausalLM", TEXT),
    "bert": Export("google-bert/bert-base-uncased", "AutoModel", TEXT),
    "t5-encoder": Export("google-t5/t5-small", "AutoModel", TEXT, "encoder"),
    "dinov2": Export("facebook/dinov2-small", "AutoModel", PICTURE),
    "whisper-encoder": Export(
        "openai/whisper-tiny", "AutoModel", {"input_features": (1, 80, 3000)}, "encoder"
    ),
}

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait" / "transformers"


def exported_path(name: str) -> Path:
    return FOLDER / f"{name}.onnx"


def export(model: "torch.nn.Module", shapes: dict[str, tuple[int, ...]], path: Path, opset: int = 17) -> None:
    """Writes `model`, whose first result becomes the output."""
    import torch

    class FirstResult(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
            return self.model(**dict(zip(shapes, inputs, strict=True)))[0]

    example = [torch.ones(s, dtype=torch.int64 if len(s) == 2 else torch.float32) for s in shapes.values()]
    if "attention_mask" in shapes:
        example[-1][0, -1] = 0  # a mask that hides nothing would be traced away
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        FirstResult().eval(),
        tuple(example),
        partial,
        input_names=list(shapes),
        output_names=["output"],
        dynamic_axes={name: {0: "batch", 1: "length"} for name, shape in shapes.items() if len(shape) == 2},
        opset_version=opset,
        dynamo=False,
    )
    partial.replace(path)


def chosen_names(description: str | None, known: Collection[str]) -> list[str]:
    """The exports that the command line names, or else all."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)} (default: all)")
    names = parser.parse_args().names or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no export named {unknown[0]!r}")
    return names


def main() -> None:
    names = chosen_names(__doc__, EXPORTS)

    import transformers

    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in names:
        repository, loader, shapes, part = EXPORTS[name]
        model = getattr(transformers, loader).from_pretrained(repository)
        model = getattr(model, part) if part else model
        model.config.use_cache = False
        export(model, shapes, exported_path(name))
        print(exported_path(name))


if __name__ == "__main__":
    main()
