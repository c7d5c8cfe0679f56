"""A chat with SmolLM2, whose answers appear word by word.

pip install huggingface_hub tokenizers
python chat.py                        # reads a question from each line that you type
python chat.py "Why is the sky blue?"
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import plait

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
START, END = "<|im_start|>", "<|im_end|>"
CANDIDATES = 40


class Chat:
    def __init__(self, path: str, temperature: float) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.model = plait.load(path).stateful()  # which keeps the keys and values of all that has been said
        self.temperature = temperature
        self.random = np.random.default_rng()
        self.length = 0
        self.unread = self.encode(f"{START}system\nYou are a helpful assistant.{END}\n")

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def read(self) -> NDArray[np.float32]:
        """Gives the model the tokens that it has not seen, and returns its scores for the next one."""
        end = self.length + len(self.unread)
        known = {
            "input_ids": np.array([self.unread]),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(self.length, end)[None],
        }
        logits = self.model.run({port.name: known[port.name] for port in self.model.inputs})["logits"]
        self.length, self.unread = end, []
        return np.asarray(logits[0, -1])

    def choose(self, logits: NDArray[np.float32]) -> int:
        """Samples among the likeliest tokens, by adding Gumbel noise."""
        best = np.argpartition(logits, -CANDIDATES)[-CANDIDATES:]
        return int(best[np.argmax(logits[best] + self.temperature * self.random.gumbel(size=CANDIDATES))])

    def answer(self, question: str, most_tokens: int) -> Iterator[str]:
        self.unread += self.encode(f"{START}user\n{question}{END}\n{START}assistant\n")
        stream = DecodeStream(skip_special_tokens=True)  # a character may take several tokens
        for _ in range(most_tokens):
            token = self.choose(self.read())
            if token == self.tokenizer.token_to_id(END):
                break
            self.unread.append(token)
            yield stream.step(self.tokenizer, token) or ""
        self.unread += self.encode(f"{END}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", nargs="*")
    parser.add_argument(
        "--model", help="an ONNX export of SmolLM2 (default: the one on the Hugging Face hub)"
    )
    parser.add_argument(
        "--temperature", type=float, default=0.3, help="0 takes the likeliest token (default: 0.3)"
    )
    parser.add_argument("--tokens", type=int, default=300, help="the most in an answer (default: 300)")
    args = parser.parse_args()

    chat = Chat(args.model or hf_hub_download(REPOSITORY, "onnx/model.onnx"), args.temperature)
    for question in args.questions or sys.stdin:
        for text in chat.answer(question.strip(), args.tokens):
            print(text, end="", flush=True)
        print("\n")


if __name__ == "__main__":
    main()
