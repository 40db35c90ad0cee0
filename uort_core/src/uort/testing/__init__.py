"""The contract suite that every pack should pass. See docs/writing-a-pack.md.

Subclass `PackContract` in a test module, or run `python -m uort.testing NAME`.
"""

from uort.testing._contract import PackContract

__all__ = ["PackContract"]
