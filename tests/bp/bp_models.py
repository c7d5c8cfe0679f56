"""Factor graphs that are also kept as dense tables, so that NumPy can say what is right."""

import numpy as np

import plait

KINDS = ["table", "clause", "parity", "potts", "linear"]


def log(weights):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(weights, float))


class Model:
    def __init__(self):
        self.graph = plait.bp.FactorGraph()
        self.states = []
        self.tables = []

    def variable(self, states):
        self.states.append(int(states))
        return int(self.graph.add_variables(1, states)[0])

    def add(self, kind, scope, rng, strength=1.0, zeros=0.0):
        shape = [self.states[variable] for variable in scope]
        grid = np.indices(shape)
        if kind == "table":
            logs = np.where(rng.random(shape) < zeros, -np.inf, strength * rng.standard_normal(shape))
            self.graph.add_tables(scope, logs, "logs")
        elif kind == "clause":
            negated = rng.random(len(scope)) < 0.5
            logs = log(np.any([grid[i] != negated[i] for i in range(len(scope))], 0))
            self.graph.add_clauses(scope, negated)
        elif kind == "parity":
            odd = bool(rng.integers(2))
            logs = log(grid.sum(0) % 2 == odd)
            self.graph.add_parity_checks(scope, odd)
        elif kind == "potts":
            cost = strength * rng.standard_normal()
            logs = -cost * (grid[0] != grid[1])
            self.graph.add_potts(scope, cost)
        else:
            slope, cap = strength * rng.random(), strength * 3 * rng.random()
            logs = -np.minimum(slope * abs(grid[0] - grid[1]), cap)
            self.graph.add_truncated_linear(scope, slope, cap)
        self.tables.append((list(scope), logs))

    def joint(self, unaries=()):
        total = np.zeros(self.states)
        for scope, logs in [*self.tables, *(([variable], row) for variable, row in enumerate(unaries))]:
            others = [axis for axis in range(total.ndim) if axis not in scope]
            total = total + np.expand_dims(np.transpose(logs, np.argsort(scope)), others)
        return total

    def unaries(self, rng, strength=1.0):
        return [strength * rng.standard_normal(states) for states in self.states]


def marginals_of(joint):
    weights = np.exp(joint - joint.max())
    rows = [np.moveaxis(weights, axis, 0).reshape(count, -1).sum(1) for axis, count in enumerate(joint.shape)]
    return np.concatenate(rows) / weights.sum()


def random_tree(rng, strength=1.0, zeros=0.0):
    """Every kind of factor, on scopes in any order, with about 30,000 assignments."""
    model = Model()
    model.variable(rng.integers(2, 5))
    while np.prod(model.states) < 2000:
        old = int(rng.integers(len(model.states)))
        kind = rng.choice(KINDS if model.states[old] == 2 else ["table", "table", "potts", "linear"])
        if kind in ("potts", "linear"):
            fresh = [model.states[old]]
        elif kind == "table":
            fresh = rng.choice([1, 2, 2, 2, 3, 5], rng.integers(0, 3))
        else:
            fresh = [2] * rng.integers(1, 7)
        model.add(kind, rng.permutation([old, *map(model.variable, fresh)]), rng, strength, zeros)
    return model


def random_loopy(rng, states, factors, strength=1.0, zeros=0.0, kinds=KINDS):
    model = Model()
    for count in states:
        model.variable(count)
    for _ in range(factors):
        kind = rng.choice(kinds)
        wanted = 2 if kind in ("clause", "parity") else rng.choice(states)
        pool = [i for i, count in enumerate(states) if kind == "table" or count == wanted]
        arity = {"table": rng.integers(1, 4), "potts": 2, "linear": 2}.get(kind, rng.integers(3, 8))
        if len(pool) >= arity:
            model.add(kind, rng.choice(pool, arity, replace=False), rng, strength, zeros)
    return model


def grid_pairs(side):
    cells = np.arange(side * side).reshape(side, side)
    halves = [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]
    return np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in halves])


def nand_lattice(side):
    graph = plait.bp.FactorGraph()
    graph.add_variables(side * side, 2)
    graph.add_nands(grid_pairs(side))
    return graph


def large_graph(kind, rng):
    """Enough factors for whole vectors, runs of them, and more than one task."""
    side, states = (90, 2) if kind in ("pairs", "strong pairs", "constraints") else (30, 5)
    graph = plait.bp.FactorGraph()
    graph.add_variables(side * side, states)
    pairs = grid_pairs(side)
    if kind == "constraints":
        graph.add_parity_checks(
            rng.permutation(side * side).reshape(-1, 6), rng.random(side * side // 6) < 0.5
        )
        graph.add_clauses(
            rng.permutation(side * side).reshape(-1, 3), rng.random((side * side // 3, 3)) < 0.5
        )
    elif kind == "distances":
        graph.add_potts(pairs[::2], rng.standard_normal(len(pairs) // 2))
        graph.add_truncated_linear(pairs[1::2], rng.random(len(pairs) // 2), 1.1)
    else:
        graph.add_tables(pairs[:100], rng.standard_normal((states, states)), "logs")
        strength = 4 if kind == "strong pairs" else 0.5
        graph.add_tables(
            pairs[100:], strength * rng.standard_normal((len(pairs) - 100, states, states)), "logs"
        )
    return graph, rng.standard_normal(graph.shape)


def flat(marginals):
    return np.concatenate([np.empty(0), *map(np.ravel, marginals)])


def check_that_a_decoded_word_stops(device):
    """A repeat-accumulate code, as in DVB-S2. Ripples run along its chain of parity bits for ever."""
    rng = np.random.default_rng(0)
    count = 4000
    code = plait.bp.FactorGraph()
    code.add_variables(2 * count, 2)
    message = (rng.permutation(count)[:, None] + [0, 1, 7, 200]) % count
    parity = np.arange(count, 2 * count)
    code.add_parity_checks(np.c_[message[1:], parity[:-1], parity[1:]])
    code.add_parity_checks([*message[0], count])
    log_odds = -rng.normal(3, np.sqrt(6), 2 * count)
    result = plait.bp.Solver(code, method="bp", device=device).run(unaries=np.c_[0 * log_odds, log_odds])
    assert result.status == "converged"
    assert result.iterations < 50
    assert result.marginals[:, 1].max() < 1e-12


def random_network(rng, count, zeros=0.0):
    """A Bayesian network, whose variables come in no topological order."""
    model = Model()
    for states in rng.choice([2, 2, 3, 4, 1], count, p=[0.3, 0.3, 0.25, 0.1, 0.05]):
        model.variable(states)
    order = rng.permutation(count).tolist()
    for place, child in enumerate(order):
        scope = [*rng.permutation(order[:place])[: rng.integers(4)].tolist(), child]
        table = rng.random([model.states[variable] for variable in scope])
        table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
        table /= table.sum(-1, keepdims=True)
        model.graph.add_tables(scope, table)
        model.tables.append((scope, log(table)))
    return model


def sprinkler():
    graph = plait.bp.FactorGraph()
    graph.add_variable("rain", ["no", "yes"])
    graph.add_variable("grass", ["dry", "wet"])
    graph.add_tables(["rain"], [0.8, 0.2])
    graph.add_tables(["rain", "grass"], [[0.9, 0.1], [0.2, 0.8]])
    return graph
