"""The benchmark transformers: MiniLM from the Hugging Face hub, and those that have been exported."""

import math
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from bench.export_transformers import EXPORTS, exported_path
from bench.harness import Array


class MissingError(Exception):
    """Says why a model is not to be had, and how to get it."""


def download(repository: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # the client lets its HTTP library's own errors through
        raise MissingError(f"the Hugging Face hub cannot be reached ({type(error).__name__})") from error


def transformer_path(name: str) -> Path:
    if name == "minilm":
        return download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    if not exported_path(name).exists():
        raise MissingError(f"`python bench/export_transformers.py {name}` has not been run")
    return exported_path(name)


def example_inputs(name: str, length: int) -> dict[str, Array]:
    """A batch of one: `length` tokens, of which the last eighth are padding, or else noise."""
    rng = np.random.default_rng(length)
    text = {
        "input_ids": rng.integers(1000, 30000, (1, length)),
        "attention_mask": (np.arange(length)[None] < math.ceil(length * 7 / 8)).astype(np.int64),
        "token_type_ids": np.zeros((1, length), np.int64),
    }
    if name == "minilm":
        return text
    return {
        port: text[port] if port in text else rng.standard_normal(shape, np.float32)
        for port, shape in EXPORTS[name].inputs.items()
    }
