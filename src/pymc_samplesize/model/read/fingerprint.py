"""A digest of what a model computes, which is the same in every process."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort

from pymc_samplesize.model.read.functions import ModelFunctions


def fingerprint(functions: ModelFunctions) -> bytes:
    """The graphs show all but the inside of a black-box Op, which the values at some points show instead."""
    parameters = functions.parameters
    z = parameters.to_z(parameters.probes)
    values = [functions.target(z), *parameters.log_prior_terms(z).values()]
    for term in functions.terms:
        rows = np.resize(np.arange(term.template_rows), (len(z), term.tile))
        values.append(
            term.log_likelihood(
                parameters.probes, [x[rows] for x in term.columns], [y[rows] for y in term.template_outcomes]
            )
        )
    digest = hashlib.sha256(b"".join(np.asarray(x, "float32").tobytes() for x in values))
    for piece in _described(functions.graphs()):
        digest.update(piece)
    return digest.digest()


def _described(outputs: Sequence[Variable]) -> Iterator[bytes]:
    numbers: dict[Variable, int] = {}
    for node in toposort(outputs):
        yield f"{node.op}{[(numbers.setdefault(x, len(numbers)), x.type) for x in node.inputs]}".encode()
        numbers.update({x: len(numbers) + i for i, x in enumerate(node.outputs)})
        yield from (x.data.tobytes() for x in node.inputs if isinstance(x, Constant) and hasattr(x.data, "tobytes"))
        if isinstance(node.op, HasInnerGraph):
            yield from _described(node.op.inner_outputs)
