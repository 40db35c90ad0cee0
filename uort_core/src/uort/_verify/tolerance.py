"""Says how far a provider's outputs may be from the CPU provider's."""

from typing import NamedTuple

from uort._model.facts import Facts
from uort._packs.contract import Precision

STEP = {"float32": 2.0**-23, "tf32": 2.0**-10, "float16": 2.0**-10, "bfloat16": 2.0**-7}
"""Each precision's rounding step."""
REDUCED = {"tf32": 0.02, "float16": 0.03, "bfloat16": 0.15}
"""The relative error that a whole model may gather in each. See benchmarks/tolerances.py."""
QUANTISED = 0.2
"""The same where activations are quantised, so that rounding can move one by a whole step."""


class Tolerance(NamedTuple):
    """The error that a check allows.

    An element may be off by `own` of itself, plus `shared` of its output's largest value.
    """

    own: float
    shared: float
    step: float

    @classmethod
    def of(cls, precision: Precision, nodes: int) -> "Tolerance":
        """Return the tolerance for a precision and a model of that many nodes, or 0 if unknown."""
        gathered = REDUCED.get(precision) or min(max(1e-5 * (nodes or 200), 2e-5), 5e-3)
        return cls(max(1e-3, gathered), gathered, STEP[precision])

    @classmethod
    def for_model(cls, facts: Facts, precision: Precision) -> "Tolerance":
        """Return the tolerance for the coarser of the provider's precision and the model's."""
        coarsest = max(precision, facts.precision, key=lambda each: REDUCED.get(each, 0))
        found = cls.of(coarsest, facts.nodes)
        if facts.quantises and coarsest in REDUCED:
            return found._replace(shared=QUANTISED)
        return found

    def stored_as(self, precision: Precision) -> "Tolerance":
        """Widen the tolerance for an output whose own type has only that precision."""
        shared = max(self.shared, min(100 * self.shared, REDUCED[precision]))
        return Tolerance(max(self.own, 2 * STEP[precision]), shared, self.step)
