"""The functions that most programs call."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from uort._errors import UsageError
from uort._sessions import environment
from uort._sessions.environment import Environment

if TYPE_CHECKING:
    from uort._model.source import ModelLike
    from uort._sessions.explanation import Explanation


def create_session(
    model: "ModelLike",
    sess_options: Any = None,
    *,
    prefer: str | Iterable[str] | None = None,
    provider_options: Mapping[str, Mapping[str, Any]] | None = None,
    quiet: bool = False,
    strict: bool = False,
    verify: bool | Literal["always"] | None = None,
    isolate: bool = False,
    env: Environment | None = None,
) -> Any:
    """An `onnxruntime.InferenceSession` on the best provider that can run the model.

    Args:
        model: A path, or the model's bytes.
        sess_options: A `SessionOptions`, which is copied and never changed.
        prefer: Providers to try first, by short or full name.
        provider_options: Each provider's options, by short or full name.
        quiet: Print nothing and give no warning. `explain` and the logger still tell all.
        strict: Raise ProviderError rather than leave the preferred providers, or the best one.
        verify: Whether the first input also runs on the CPU provider, to check the answer.
            By default it does for a provider that UORT chose. `"always"` checks every call.
        isolate: Run in a worker process, which is replaced if it crashes or hangs.
        env: The packs, cache folder and logger to use.
    """
    return (env or environment.default()).create_session(
        model,
        sess_options,
        prefer=prefer,
        provider_options=provider_options,
        quiet=quiet,
        strict=strict,
        verify=verify,
        isolate=isolate,
    )


def explain(session: Any) -> "Explanation":
    """Where any `InferenceSession` runs, and why it does not run on the providers before that."""
    from uort._sessions.explanation import Attempt, Explanation

    if supervisor := getattr(session, "_uort", None):
        explanation: Explanation = supervisor.explain()
        return explanation
    if not hasattr(session, "get_providers"):
        raise UsageError(f"explain takes an InferenceSession, not {type(session).__name__}")
    provider = session.get_providers()[0]
    return Explanation(
        provider=provider,
        attempts=(Attempt(provider, "running"),),
        notes=("UORT left this session as the program asked for it",),
    )


def is_available(provider: str) -> bool:
    """Whether the provider's files, driver and device are there. Takes a short or a full name."""
    registry = environment.default()._registry
    return registry.availability(registry.resolve(provider)).available
