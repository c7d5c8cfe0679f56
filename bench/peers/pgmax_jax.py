"""PGMax, on JAX's CPU back end, which may use every core whatever the row's threads."""

from importlib import metadata

import numpy as np

from bench.harness import Array, Work

NAME = "PGMax"


def version() -> str:
    return f"{metadata.version('pgmax')} on JAX {metadata.version('jax')}"


def sum_product(pairs: Array, tables: Array, unaries: Array, sweeps: int) -> Work:
    # Importing these takes seconds, which the other suites need not pay.
    import jax
    import jax.extend.backend
    import jax.lib

    vars(jax.lib)["xla_bridge"] = jax.extend.backend  # where PGMax still looks for get_backend
    from pgmax import fgraph, fgroup, infer, vgroup

    variables = vgroup.NDVarArray(num_states=unaries.shape[1], shape=unaries.shape[:1])
    graph = fgraph.FactorGraph(variable_groups=variables)
    scopes = [[variables[a], variables[b]] for a, b in pairs.tolist()]
    graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=scopes, log_potential_matrix=tables))
    bp = infer.build_inferer(graph.bp_state, backend="bp")

    def marginals(start: object) -> object:
        end = bp.run(start, num_iters=sweeps, damping=0.0, temperature=1.0)
        return infer.get_marginals(bp.get_beliefs(end))[variables]

    compiled = jax.jit(marginals)
    start = bp.init(evidence_updates={variables: unaries})
    return lambda: np.asarray(compiled(start))
