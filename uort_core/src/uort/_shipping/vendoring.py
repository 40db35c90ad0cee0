"""Renames the core's dependencies in a bundle, so that they cannot clash with the program's."""

import re
from collections.abc import Iterable

PACKAGE = "_uort_vendor"

_FROM = re.compile(rb"^([ \t]*)from[ \t]+(\w+)(?=[\w.]*[ \t]+import\b)", re.MULTILINE)
_IMPORT = re.compile(
    rb"^([ \t]*)import[ \t]+(\w+)([\w.]*)(?:[ \t]+as[ \t]+(\w+))?(?=[ \t]*(?:#|\r?$))", re.MULTILINE
)


def rewrite(source: bytes, private: Iterable[str]) -> bytes:
    """Point a module's imports of these top-level names at their private copies.

    Each statement binds the same names as before and stays on its line, so tracebacks still fit.
    """
    moved = {name.encode(): f"{PACKAGE}.{name}".encode() for name in private}

    def from_import(found: re.Match[bytes]) -> bytes:
        indent, top = found.groups()
        return b"%sfrom %s" % (indent, moved[top]) if top in moved else found[0]

    def plain_import(found: re.Match[bytes]) -> bytes:
        indent, top, rest, alias = found.groups()
        if top not in moved:
            return found[0]
        if alias or not rest:
            return b"%simport %s%s as %s" % (indent, moved[top], rest, alias or top)
        return b"%simport %s%s as %s, %s as %s" % (indent, moved[top], rest, top, moved[top], top)

    return _IMPORT.sub(plain_import, _FROM.sub(from_import, source))
