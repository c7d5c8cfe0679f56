"""Ranks sentences by how close they are in meaning to the first, with MiniLM from the Hugging Face hub.

pip install huggingface_hub tokenizers
python embed.py "How do I bake bread?" "Knead the dough, then let it rise." "The train leaves at noon."
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import plait

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256
SENTENCES = [
    "A man is playing a guitar on the street.",
    "The central bank raised interest rates again.",
    "A busker strums a tune for passers-by.",
    "She planted tomatoes in the garden.",
]


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.tokenizer.enable_padding()  # to the longest of each batch
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.model = plait.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    def embed(self, sentences: list[str]) -> NDArray[np.float32]:
        """A row of unit length for each sentence: the mean of its tokens' vectors."""
        batch = self.tokenizer.encode_batch(sentences)
        inputs = {
            "input_ids": np.array([text.ids for text in batch], np.int64),
            "attention_mask": np.array([text.attention_mask for text in batch], np.int64),
            "token_type_ids": np.array([text.type_ids for text in batch], np.int64),
        }
        tokens = self.model.run(inputs)["last_hidden_state"]
        sums = tokens.sum(axis=1, where=inputs["attention_mask"][..., None] == 1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    query, *others = sys.argv[1:] or SENTENCES
    vectors = Embedder().embed([query, *others])
    print(query)
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], others, strict=True), reverse=True):
        print(f"{similarity:7.3f}  {sentence}")


if __name__ == "__main__":
    main()
