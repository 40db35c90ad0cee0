"""Reads, writes and consults a pack's list of proved operators.

An operator is proved for the uses in which the sweep (`python -m uort.testing`) found the provider
to agree with the CPU provider.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

FORMAT = 1


class Proof(NamedTuple):
    """The opsets and traits with which the sweep found the provider right on one operator."""

    opsets: frozenset[int]
    traits: frozenset[str]
    """Phrases that describe a use of the operator. `traits.py` makes them."""


Proofs = Mapping[str, Proof]
"""By the operator's full name."""


def objection(proofs: Proofs, operator: str, opset: int, traits: Sequence[str]) -> str | None:
    """Say why the list does not cover a node, or return None if it does."""
    proof = proofs.get(operator)
    if proof is None:
        return f"it is not proved on {operator}"
    if opset not in proof.opsets:
        return f"it is not proved on {operator} in opset {opset}"
    lacking = next((trait for trait in traits if trait not in proof.traits), None)
    return lacking and f"it is not proved on {operator} with {lacking}"


def parse(content: bytes) -> dict[str, Proof]:
    """Parse a list of proved operators. Raises ValueError if it is damaged or of another format."""
    try:
        record = json.loads(content)
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']}, and this release reads {FORMAT}")
        return {
            operator: Proof(frozenset(entry["opsets"]), frozenset(entry["traits"]))
            for operator, entry in record["operators"].items()
        }
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("it is not a list of proved operators") from error


def write(path: Path, proofs: Proofs, swept_with: Mapping[str, str]) -> None:
    """Write a list, with one operator on each line so that a change is easy to review."""
    entries = {
        operator: {"opsets": sorted(proof.opsets), "traits": sorted(proof.traits)}
        for operator, proof in sorted(proofs.items())
    }
    lines = [f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items()]
    head = f'{{"format": {FORMAT}, "swept_with": {json.dumps(swept_with)}, "operators": {{'
    path.write_text("\n".join([head, ",\n".join(lines), "}}", ""]), "utf-8", newline="\n")
