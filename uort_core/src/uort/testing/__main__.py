"""`python -m uort.testing NAME`: run the contract suite over installed packs."""

import argparse
import sys
import unittest

from uort.testing import PackContract


def main() -> int:
    """Exit with 0 if every pack passes."""
    parser = argparse.ArgumentParser("python -m uort.testing", description="Test installed packs.")
    parser.add_argument("packs", nargs="+", metavar="NAME", help="a name in the uort.packs group")
    parser.add_argument("--must-run", action="store_true", help="fail if a provider is unavailable")
    arguments = parser.parse_args()
    cases = (
        type(name, (PackContract,), {"pack": name, "must_run": arguments.must_run})
        for name in arguments.packs
    )
    suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, cases))
    return 0 if unittest.TextTestRunner(verbosity=2).run(suite).wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main())
