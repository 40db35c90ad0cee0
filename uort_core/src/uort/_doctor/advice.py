"""Recommends packs for hardware that no installed pack drives."""

from collections.abc import Iterator, Mapping

from uort._packs.catalog import Entry
from uort._packs.contract import Finding
from uort._packs.supply import hardware
from uort._packs.supply.commands import install_command
from uort._packs.supply.hardware import Accelerator


def recommend(idle: Mapping[Accelerator, list[Entry]], platform: str) -> Iterator[Finding]:
    """Name the smallest set of packs for these devices, and any better pack that it leaves out."""
    if not (chosen := hardware.smallest(idle.values(), platform)):
        return
    names = [entry.distribution for entry in chosen]
    problem = (
        f"No installed pack drives the {' and the '.join(dict.fromkeys(d.name for d in idle))}. "
        f"To use it, install {' and '.join(names)}: "
        f"a download of about {_size(sum(entry.megabytes[platform] for entry in chosen))}."
    )
    for best in {offers[0].name: offers[0] for offers in idle.values()}.values():
        if best.provider not in {entry.provider for entry in chosen}:
            size = _size(best.megabytes[platform])
            problem += f" The maker's own provider is in {best.distribution} ({size})."
    fix = install_command(*names)
    yield Finding(code="pack-recommended", problem=problem, fix=fix, severity="advice")


def _size(megabytes: int) -> str:
    return f"{megabytes} MB" if megabytes < 1000 else f"{megabytes / 1000:.1f} GB"
