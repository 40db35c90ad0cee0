"""The contract suite that every pack should pass, and the sweep. See docs/writing-a-pack.md.

Subclass `PackContract` in a test module, or run `python -m uort.testing NAME`.
"""

from uort.testing._contract import PackContract
from uort.testing._sweep import SweepReport, sweep

__all__ = ["PackContract", "SweepReport", "sweep"]
