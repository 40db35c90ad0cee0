"""Tests for a provider pack: the contract suite that every pack should pass, and the sweep.

Subclass `PackContract` in a test module, or run `python -m uort.testing NAME`. The sweep compares a
provider with the CPU provider on thousands of small models. See docs/writing-a-pack.md.
"""

from uort.testing._contract import PackContract
from uort.testing._sweep import SweepReport, sweep

__all__ = ["PackContract", "SweepReport", "sweep"]
