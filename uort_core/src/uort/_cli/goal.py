"""The options that say what to tune for, which `tune`, `exec` and `prepare` share."""

import math

from uort._cli.parser import Parser
from uort._errors import UsageError

BUDGET_OF_A_PROGRAM = (
    "About how many seconds to tune for, shared among the models by their time. "
    "Default: until the settings that matter most have been tried."
)


def configure(parser: Parser, budget: str) -> None:
    """Declare the options, with this help for `--budget`.

    The command receives `budget`, `tolerance`, `metrics` and `callers`.
    """
    parser.add_argument("--budget", type=float, metavar="SECONDS", help=budget)
    parser.add_argument(
        "--tolerance",
        type=float,
        help="Allow lower precision, such as int8, if the outputs' error stays under this.",
    )
    parser.repeated(
        "--metric",
        dest="metrics",
        metavar="[OUTPUT=]METRIC",
        help="How that error is measured: max (the default), l2, cosine, top1, or kl for logits.",
    )
    parser.add_argument(
        "--callers",
        type=int,
        default=1,
        metavar="N",
        help="Tune for calls a second from this many threads, not for the time of one call.",
    )


def require_tuning(
    tune: bool, budget: float | None, tolerance: float | None, metrics: list[str], callers: int
) -> None:
    """Refuse a budget that is no length of time, and options that would be ignored."""
    if budget is not None and not 0 < budget < math.inf:
        raise UsageError(f"the budget must be a positive number, not {budget!r}")
    if not tune and (tolerance is not None or metrics or callers != 1):
        raise UsageError("--tolerance, --metric and --callers are for tuning", "add --tune")
