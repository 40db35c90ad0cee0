"""Remembers what each distribution was before `uort install` first changed it.

`uort uninstall` reads this to put things back. It is the file `uort-install.json` in
`site-packages`, and changes in the same transaction as the distributions.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from uort._errors import UortError
from uort._install.components import Component
from uort._packs.catalog import RUNTIME
from uort._packs.supply import provenance
from uort._packs.supply.settings import without_passwords

NAME = "uort-install.json"
_FORMAT = 1


class Original(NamedTuple):
    """Describes a distribution as it was before UORT changed it."""

    version: str
    source: str
    """Its wheel, folder or URL, unless it came from an index."""
    fingerprint: str
    """Makers publish different builds under one version, and this tells them apart."""
    requires: list[str]
    overwritten: bool
    """Whether it was a build whose files another build had replaced."""

    @classmethod
    def of(cls, component: Component) -> "Original":
        """Describe an installed distribution."""
        origin = provenance.origin(component.name)
        shared = [name for name in component.recorded() if name.startswith(f"{RUNTIME}/capi/")]
        return cls(
            component.version,
            without_passwords(str(origin or "")),
            component.fingerprint(),
            sorted({requirement.name for requirement in component.requires()}),
            overwritten=component.changed(shared) is not None,
        )


class Change(NamedTuple):
    """What `uort install` did to one distribution. None stands for not being installed."""

    before: Original | None
    after: str | None
    """The version that it left."""


Ledger = Mapping[str, Change]


def read(site: Path) -> dict[str, Change]:
    """Read the ledger of this `site-packages`, by distribution. Raises UortError if damaged."""
    try:
        record = json.loads((site / NAME).read_bytes())
        if record["format"] != _FORMAT:
            raise UortError(f"a later release of UORT wrote {site / NAME}", "upgrade uort-core")
        return {
            name: Change(entry["before"] and Original(**entry["before"]), entry["after"])
            for name, entry in record["changes"].items()
        }
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        fix = "delete it; `uort uninstall` then puts back the newest release of each build"
        raise UortError(f"{site / NAME} is damaged: {error!r}", fix) from error


def with_changes(
    ledger: Ledger, installed: Mapping[str, Component], changes: Mapping[str, str | None]
) -> dict[str, Change]:
    """Return the ledger as it will be once these distributions have these versions."""
    updated = dict(ledger)
    for name, version in changes.items():
        found, earlier = installed.get(name), ledger.get(name)
        if earlier and earlier.after == (found and found.version):
            updated[name] = Change(earlier.before, version)
        elif found is None or not found.is_stand_in:  # What a stand-in replaced is not known here.
            updated[name] = Change(Original.of(found) if found else None, version)
    return updated


def without(ledger: Ledger, names: Iterable[str]) -> dict[str, Change]:
    """Return the ledger as it will be once these distributions have been put back."""
    return {name: ledger[name] for name in ledger.keys() - set(names)}


def write(ledger: Ledger, file: Path) -> None:
    """Save a ledger."""
    changes = {
        name: {"before": change.before and change.before._asdict(), "after": change.after}
        for name, change in sorted(ledger.items())
    }
    file.write_text(json.dumps({"format": _FORMAT, "changes": changes}, indent=1), "utf-8")
