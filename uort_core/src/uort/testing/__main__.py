"""`python -m uort.testing NAME`: run the contract suite over installed packs, or the sweep."""

import argparse
import json
import sys
import unittest
from pathlib import Path

from uort._errors import UortError
from uort.testing import PackContract, sweep
from uort.testing._proving import prove


def main() -> int:
    """Run the command. Return 0 if every pack passes and 1 if not; exit with 2 on a mistake."""
    parser = argparse.ArgumentParser(
        "python -m uort.testing",
        description="Test that installed packs keep to the contract, "
        "or compare their providers with the CPU provider.",
    )
    parser.add_argument(
        "names",
        nargs="+",
        metavar="NAME",
        help="a pack's name, such as openvino; with --sweep or --prove, a provider's",
    )
    parser.add_argument("--must-run", action="store_true", help="fail if a provider is unavailable")
    group = parser.add_argument_group("comparing providers with the CPU provider")
    group.add_argument(
        "--sweep",
        action="store_true",
        help="compare on many small models with extreme inputs, "
        "instead of running the contract suite",
    )
    group.add_argument("--sample", type=int, metavar="N", help="try only this many models")
    group.add_argument(
        "--match",
        default="",
        metavar="TEXT",
        help="try only the models whose description has this, such as Gather",
    )
    group.add_argument("--seed", type=int, default=0, help="vary the sample and the inputs")
    group.add_argument("--json", action="store_true", help="print a line of JSON for each provider")
    group = parser.add_argument_group("making a provider's list of proved operators")
    group.add_argument(
        "--prove",
        type=Path,
        metavar="FILE",
        help="sweep, and write the operators that the provider gets right to this file",
    )
    group.add_argument(
        "--operators",
        nargs="+",
        default=(),
        metavar="OP",
        help="with --prove, redo only these operators",
    )
    arguments = parser.parse_args()
    if arguments.operators and not arguments.prove:
        parser.error("--operators goes with --prove")
    if arguments.prove and (len(arguments.names) > 1 or arguments.sweep):
        parser.error("--prove takes one provider, and no --sweep")
    if arguments.sweep or arguments.prove:
        run = _prove if arguments.prove else _sweep
        try:
            return max(run(name, arguments) for name in arguments.names)
        except UortError as error:
            parser.exit(2, f"{parser.prog}: {error}\n")
    if arguments.sample is not None or arguments.match or arguments.seed or arguments.json:
        parser.error("--sample, --match, --seed and --json go with --sweep")
    cases = (
        type(name, (PackContract,), {"pack": name, "must_run": arguments.must_run})
        for name in arguments.names
    )
    suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, cases))
    return 0 if unittest.TextTestRunner(verbosity=2).run(suite).wasSuccessful() else 1


def _sweep(provider: str, arguments: argparse.Namespace) -> int:
    report = sweep(provider, sample=arguments.sample, match=arguments.match, seed=arguments.seed)
    print(json.dumps(report.to_dict()) if arguments.json else report, flush=True)
    return 0 if report.passed else 1


def _prove(provider: str, arguments: argparse.Namespace) -> int:
    missed = prove(provider, arguments.prove, operators=arguments.operators, seed=arguments.seed)
    for case in missed:
        print(f"let through: {case}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
