"""The options that say what to tune for, which `tune`, `exec` and `prepare` share."""

from uort._cli.parser import Parser
from uort._errors import UsageError


def configure(parser: Parser) -> None:
    """Declare them. The command receives `budget`, `tolerance`, `metrics` and `callers`."""
    parser.add_argument(
        "--budget",
        type=float,
        default=60,
        help="About how many seconds to tune a model for. Default: %(default)s.",
    )
    parser.add_argument(
        "--tolerance", type=float, help="Allow reduced precision, with up to this error."
    )
    parser.repeated(
        "--metric",
        dest="metrics",
        metavar="[OUTPUT=]METRIC",
        help="What the error is: max (the default), l2, cosine or top1.",
    )
    parser.add_argument(
        "--callers",
        type=int,
        default=1,
        metavar="N",
        help="Tune for calls a second, from this many threads.",
    )


def require_tuning(tune: bool, tolerance: float | None, metrics: list[str], callers: int) -> None:
    """Refuse options that would be ignored."""
    if not tune and (tolerance is not None or metrics or callers != 1):
        raise UsageError("--tolerance, --metric and --callers are for tuning", "add --tune")
