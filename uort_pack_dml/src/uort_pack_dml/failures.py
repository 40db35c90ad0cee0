"""Explains DirectML's errors. Each carries an HRESULT, between source paths and addresses."""

import locale
import re

from uort.packs import Failure

_RESET = Failure("the GPU was removed or reset", "device lost")
_MEANINGS = {
    "887A0005": _RESET,
    "887A0006": Failure("the GPU stopped responding", "device lost"),
    "887A0007": _RESET,
    "887A0020": Failure("the GPU's driver failed", "device lost"),
    "8007000E": Failure("the GPU ran out of memory", "out of memory"),
    "887A0004": Failure("the GPU or its driver lacks a feature that DirectML needs"),
    "80004002": Failure("the GPU or its driver does not offer Direct3D 12", "driver error"),
    "887A0022": Failure("the GPU is not available at the moment", "device busy"),
    "887A002D": Failure("a component of Direct3D is missing or mismatched", "driver error"),
    "80004001": Failure("DirectML does not implement this operation"),
    "80070057": Failure("DirectML refused an operator's shapes, types or attributes"),
}
_RESULT = re.compile(r"(?:tid\(\w+\) |HRESULT 0x)([0-9A-F]{8})\b ?([^\r\n]*)")
_NODE = re.compile(r"while running (\S+) node\. Name:'(.*?)' Status Message")


def explain(error: Exception) -> Failure | None:
    """Say what an error's HRESULT means, or return None if it has none."""
    message = str(error)
    if isinstance(error, UnicodeDecodeError):  # Windows words it in its own language and code page.
        message = error.object.decode(locale.getencoding(), "replace")
    result = _RESULT.search(message)
    if result is None:
        return None
    code, wording = result[1], result[2].strip(" .")
    meaning = _MEANINGS.get(code) or Failure(": ".join(filter(None, ["DirectML failed", wording])))
    node = _NODE.search(message)
    place = f" in the {node[1]} node {node[2]!r}" if node and meaning.kind == "error" else ""
    return Failure(f"{meaning.reason} (error {code}{place})", meaning.kind)
