"""hmmlearn, which has one thread, and works in logarithms or with scaled probabilities."""

from collections.abc import Callable

import hmmlearn
import numpy as np
from hmmlearn.hmm import CategoricalHMM

from bench.harness import Array

NAME = "hmmlearn"


def version() -> str:
    return str(hmmlearn.__version__)


def chain_model(start: Array, moves: Array, emissions: Array, implementation: str) -> CategoricalHMM:
    model = CategoricalHMM(len(start), n_features=emissions.shape[1], implementation=implementation)
    model.startprob_, model.transmat_, model.emissionprob_ = start, moves, emissions
    return model


def hidden_markov_posteriors(threads: int, method: str) -> Callable[..., Array]:
    def posteriors(start: Array, moves: Array, emissions: Array, symbols: Array) -> Array:
        return np.asarray(chain_model(start, moves, emissions, method).predict_proba(symbols[:, None]))

    return posteriors
