"""Random NumPy functions, as source text.

A statement is kept only if NumPy runs it and every array still holds small multiples of 1/4. So all the
arithmetic is exact in any order, and a jitted function must give the very same numbers.
"""

import random
import re
import warnings

import numpy as np

import plait

DTYPES = ["bool", "int8", "uint8", "int32", "int64", "float32", "float32", "float64", "float64", "complex64"]

# A, B and C stand for arrays, and the other capitals for what `_word` makes of them, anew for each use.
EXPRESSIONS = """
    A + B; A - B; A * B; A + NUMBER; NUMBER - A; A * NUMBER; A / 2; A // NUMBER; A % NUMBER; A % B; A ** 2; -A
    abs(A.real); A < B; A >= NUMBER; A == B; A != B; A & B; A | B; A ^ B; ~A; A << 1; A >> 1; A.conj(); A.imag
    np.maximum(A, B); np.minimum(A, NUMBER); np.clip(A, -1, 2); np.where(A > 0, B, C); np.where(A, B, NUMBER)
    np.floor(A); np.rint(A); np.sign(A.real); (A * 2 - B) * C + 1; A[..., None] - B[..., None, :]
    abs(A.real).astype(DTYPE); A.copy(); np.zeros_like(A); A[KEY]; A[KEY]; A[KEY]; A[KEY] + A[KEY]
    A.T; A.swapaxes(AXIS, AXIS); A.reshape(SHAPE); A.ravel()
    np.flip(A, AXIS); np.broadcast_to(A, (2, *A.shape))
    A.sum(AXIS); A.sum(); A.max(AXIS, keepdims=True); A.min(); A.any(AXIS); A.argmax(AXIS); A.cumsum(AXIS)
    (A * B).sum(AXIS); ((A[:, None] - A) ** 2).sum(-1); A - A.max(AXIS, keepdims=True); np.diff(A, axis=AXIS)
    np.sort(A, AXIS); np.argsort(A, AXIS, stable=True); np.roll(A, SHIFT, AXIS); np.pad(A, (1, 2), MODE)
    np.concatenate([A, B], AXIS); np.stack([A, A], AXIS); np.tile(A, 2); np.repeat(A, 2, AXIS); np.tril(A)
    A @ B; A @ B.T; np.einsum("...i,...i", A, B); np.einsum("ij,ik->jk", A, B); np.outer(A, B)
    A[abs(B.real).astype(int) % len(A)]; np.take_along_axis(A, np.argsort(A, -1, stable=True), -1)
    plait.iterate(lambda s: np.roll(s, 1) + (B > 0), A, TIMES)
    plait.iterate(lambda s, t: (t, np.minimum(s + t, 3)), (A, B), TIMES)[1]
    plait.iterate(lambda s: assign(s, np.s_[1:], s[:-1] + (s[1:] > 0)), A, TIMES)
"""
STATEMENTS = """
    A[KEY] = NUMBER; A[KEY] = B; A[KEY] = A[KEY]; A[KEY] += B; A[KEY] *= NUMBER; A += B; A -= NUMBER
    A[B > 0] = NUMBER; A[1:] = A[:-1] + B; A[..., ::2] = -A[..., ::2]
    np.add.at(assign(A, -1, 1), [0, -1, 0], A[0])
"""
CHOICES = {
    "NUMBER": ["0", "1", "2", "3", "(-1)", "0.5", "(-1.5)", "True", "np.float32(2)", "np.int16(3)", "dt"],
    "AXIS": ["0", "1", "-1"],
    "SHAPE": ["-1, 1", "2, -1", "-1, 3", "1, -1, 2"],
    "SHIFT": ["1", "-1", "5"],
    "TIMES": ["0", "1", "2", "3"],
    "MODE": [repr(mode) for mode in ["constant", "edge", "reflect", "wrap"]],
    "DTYPE": [repr(dtype) for dtype in DTYPES],
}
INDICES = ["0", "-1", ":", ":", "1:", ":-1", "1:-1", "::2", "1::3", "::-1", "None", "...", "[1, 0]"]


def assign(array, key, value):
    array[key] = value
    return array


def _listed(text):
    return [item.strip() for line in text.strip().splitlines() for item in line.split(";")]


class RandomArrayProgram:
    def __init__(self, seed, length=12):
        self._random = random.Random(seed)
        extents = [self._random.choice([2, 3, 4, 6, 17]) for _ in range(3)]
        self._arrays = [self._array(extents[-rank:]) for rank in self._random.choices([1, 2, 2, 3], k=3)]
        self._lines, self._names = [], ["a0", "a1", "a2"]
        while len(self._lines) < length:
            self._try_a_line()
        self._results = [name for name in self._names[3:-1] if self._random.random() < 0.4] + self._names[-1:]
        self.source = self._source(self._lines, self._results)
        self.function = self._compile(self.source)

    def arguments(self):
        """New ones each time, since the function may assign to them."""
        return [*(array.copy("K") for array in self._arrays), 0.5]

    def _array(self, shape):
        values = np.random.default_rng(self._random.getrandbits(32)).integers(-3, 4, (2, *shape))
        dtype = np.dtype(self._random.choice(DTYPES))
        values = (
            values[0] + 1j * values[1]
            if dtype.kind == "c"
            else abs(values[0])
            if dtype.kind == "u"
            else values[0]
        )
        return values.astype(dtype, order=self._random.choice("CCCF"))

    def _word(self, word):
        if word == "KEY":
            return ", ".join(self._random.choices(INDICES, k=self._random.randint(1, 3)))
        return self._random.choice(CHOICES[word])

    def _try_a_line(self):
        is_statement = self._random.random() < 0.3
        names = self._names if is_statement else [*self._names, f"a{len(self._names)}"]
        line = self._random.choice(_listed(STATEMENTS if is_statement else EXPRESSIONS))
        arrays = {letter: self._random.choice(self._names + self._names[-2:] * 2) for letter in "ABC"}
        line = re.sub(r"\b[ABC]\b", lambda match: arrays[match[0]], line)
        line = re.sub(r"\b[A-Z]{3,}\b", lambda match: self._word(match[0]), line)
        line = line if is_statement else f"{names[-1]} = {line}"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                results = self._compile(self._source([*self._lines, line], names))(*self.arguments())
        except (TypeError, ValueError, IndexError, OverflowError, Warning):
            return
        if all(map(_is_exact, results)) and not _orders_complex(line, dict(zip(names, results, strict=True))):
            self._lines.append(line)
            self._names = names

    @staticmethod
    def _source(lines, results):
        return "\n    ".join(["def f(a0, a1, a2, dt):", *lines, f"return [{', '.join(results)}]"])

    @staticmethod
    def _compile(source):
        names = {"np": np, "plait": plait, "assign": assign}
        exec(source, names)
        return names["f"]


def _is_exact(array):
    values = np.asarray(array, complex).ravel().view(float)
    return (
        array.size <= 5000
        and array.dtype != np.float16
        and (abs(values) <= 32).all()
        and not (values % 0.25).any()
    )


def _orders_complex(line, arrays):
    """NumPy orders complex numbers, and Plait refuses to."""
    is_complex = any(arrays[name].dtype.kind == "c" for name in re.findall(r"\ba\d+", line))
    return is_complex and re.search("[<>]|max|min|sort|clip", line)
