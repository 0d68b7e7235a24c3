"""A model as functions that hold for any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pymc_samplesize.model.graph.tools import live_in, same_graphs
from pymc_samplesize.model.read.latent import LatentStructure
from pymc_samplesize.model.read.parameters import Parameters
from pymc_samplesize.model.read.targets import Target
from pymc_samplesize.model.read.terms import LikelihoodTerm


@dataclass(frozen=True, eq=False)
class ModelFunctions:
    """The functions of a model. They hold for any number of rows, so each is compiled once."""

    parameters: Parameters
    target: Target
    terms: Sequence[LikelihoodTerm]

    @cached_property
    def live(self) -> list:
        """The data that may change between calls."""
        return live_in([*self.graphs(), *self.parameters.priors.values()])

    @cached_property
    def latent(self) -> LatentStructure:
        return LatentStructure(self.parameters, [each.rv for term in self.terms for each in term.observed])

    def same_as(self, other: "ModelFunctions") -> bool:
        mine, theirs = self._inputs(), other._inputs()
        return [x.type for x in mine] == [x.type for x in theirs] and any(
            same_graphs(graphs(self), mine, graphs(other), theirs)
            for graphs in (ModelFunctions._written, ModelFunctions.graphs)
        )

    def _written(self) -> list:
        return [*self.parameters.written, self.target.graph, *(term.written for term in self.terms)]

    def _inputs(self) -> list:
        rows = [x for term in self.terms for x in (*term.inputs, *term.outcomes)]
        return [self.parameters.z, *self.parameters.theta.values(), *rows]

    def graphs(self) -> list:
        return [self.parameters.log_prior, self.target.graph, *(term.logp for term in self.terms)]
