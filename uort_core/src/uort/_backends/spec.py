"""`SessionSpec`: everything that goes into one provider's session for one model."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from uort._backends.options import Options
from uort._backends.preloading import Preloaded
from uort._guards.limits import Cut
from uort._model.handle import ModelHandle
from uort._packs.contract import CPU, Form, Precision, Shapes

ProviderOptions = Mapping[str, Any]
Accuracy = Mapping[str, tuple[Any, float]]
"""By output, a metric and the error that it may show. `ALL_OUTPUTS` stands for those not named."""
ALL_OUTPUTS = ""


class SessionSpec(NamedTuple):
    """Describes one session to plan, open, send to a worker or tune. By default it is plain CPU."""

    model: ModelHandle
    """The model to run."""
    reference: ModelHandle
    """The model whose answers on the CPU provider count as right."""
    options: Options = Options()
    keywords: Mapping[str, Any] = {}
    """The keyword arguments of `InferenceSession`."""
    provider: str = CPU
    provider_options: Mapping[str, Any] = {}
    companions: Mapping[str, ProviderOptions] = {}
    """The providers that take the nodes it leaves, in order."""
    shapes: tuple[Shapes, ...] = ()
    """The input shapes that each get a session of their own."""
    bounds: tuple[Shapes, ...] = ()
    """Shapes between the smallest and the largest of these share a session."""
    bounded_options: tuple[str, ...] = ()
    """The provider options that serve no other shapes."""
    signature: dict[str, Any] | None = None
    """The model's own, which a session with fixed shapes cannot tell."""
    form: Form | None = None
    """Which quantised or float16 version of `reference` the `model` is, if they differ."""
    accuracy: Accuracy | None = None
    """The error that the user allowed, which holds wherever precision is reduced."""
    tuned: str | None = None
    """The label of the tuned settings that are among these."""
    cut: Cut | None = None
    """The pieces to run, if the provider may have only some of the nodes."""
    cached: bool = True
    """Whether the compile cache may be used."""
    fills_cache: bool = True
    """Whether it may be filled too, which makes this start slower."""
    lean: bool = False
    """Whether the session is seldom called, and so should hold no memory or processor meanwhile."""
    preloaded: Preloaded | None = None
    """A CPU session that was loaded before there was a plan, in case it is the one asked for."""

    # What is asked of the provider. These do not change the session, so they are in no key.
    named: bool = False
    """The user asked for it, so leaving it is worth a warning."""
    guarded: bool = False
    """It gets only the nodes and the inputs that it is trusted with."""
    checked: bool = False
    """It must agree with the CPU provider."""
    timed: bool = False
    """It must not be slower than the CPU provider."""
    timed_aside: bool = False
    """It would share the CPU provider's processor, and so must first win in the background."""
    whole: bool = False
    """It must take every node."""

    @property
    def is_reference(self) -> bool:
        """Whether its answers count as right by definition."""
        return self.provider == CPU and self.form is None

    def lowest_precision(self, of_provider: Precision) -> Precision | Literal["int8"]:
        """Return the lowest precision that its session computes in, given the provider's own."""
        if self.form == "float16 model":
            return "float16"
        return "int8" if self.form or self.model.original.facts.quantises else of_provider
