"""The GPUs and NPUs, and the smallest set of packs that would drive those that have none."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence

from uort._doctor import knowledge
from uort._doctor.knowledge import Offer
from uort._doctor.report import Accelerator
from uort._host import devices, drivers, linker, system
from uort._packs.contract import Finding
from uort._packs.install import install_command


def accelerators() -> list[Accelerator]:
    """Every GPU and NPU, with its driver."""
    return [
        Accelerator(
            kind=device.kind,
            name=device.name or _name(device),
            vendor_id=device.vendor_id,
            device_id=device.device_id,
            driver=device.driver,
            driver_version=drivers.version(device),
        )
        for device in devices.devices()
    ]


def this_platform() -> str:
    """This system and processor, as `knowledge` names them."""
    name = "windows" if system.WINDOWS else "linux" if system.LINUX else "macos"
    return f"{name}-{system.machine()}"


def recommend(
    present: Sequence[Accelerator], providers: Collection[str], platform: str
) -> Iterator[Finding]:
    """Advise on the hardware that none of the installed providers, given by short name, drives."""
    choices = {device: _offers(device, platform) for device in present}
    idle = {
        device: offers
        for device, offers in choices.items()
        if offers and not any(offer.provider in providers for offer in offers)
    }
    if not idle:
        return
    sizes = {o.distribution: o.megabytes[platform] for offers in idle.values() for o in offers}
    providers_of = {offer.distribution: offer.provider for offer in knowledge.OFFERS}
    covers = (
        {offer.distribution for offer in picked} for picked in itertools.product(*_kinds(idle))
    )
    # Two packs of one provider cannot share an environment.
    sound = (names for names in covers if len({providers_of[n] for n in names}) == len(names))
    smallest = sorted(min(sound, key=lambda names: sum(sizes[name] for name in names)))

    names = " and the ".join(dict.fromkeys(device.name for device in idle))
    download = _size(sum(sizes[name] for name in smallest))
    problem = (
        f"No installed pack drives the {names}. "
        f"The smallest set that does is {' and '.join(smallest)}: a download of about {download}."
    )
    covered = {providers_of[name] for name in smallest}
    for best in dict.fromkeys(offers[0].distribution for offers in idle.values()):
        if providers_of[best] not in covered:
            problem += f" The maker's own provider is in {best} ({_size(sizes[best])})."
    fix = install_command(*smallest)
    yield Finding(code="pack-recommended", problem=problem, fix=fix, severity="advice")


def _kinds(idle: dict[Accelerator, list[Offer]]) -> list[list[Offer]]:
    """Each distinct list of offers, so that eight like GPUs are one choice."""
    return list(
        {tuple(o.distribution for o in offers): offers for offers in idle.values()}.values()
    )


def _offers(device: Accelerator, platform: str) -> list[Offer]:
    driver = tuple(map(int, re.findall(r"\d+", device.driver_version)))
    return [
        offer
        for offer in knowledge.OFFERS
        if platform in offer.megabytes
        and device.kind in offer.kinds
        and device.vendor_id in offer.vendors
        and device.device_id in offer.device_ids
        and (not driver or driver >= dict(offer.drivers).get(platform, ()))
        and (not offer.library or linker.on_system(offer.library))
    ]


def _name(device: devices.Device) -> str:
    vendor = knowledge.VENDORS.get(device.vendor_id, "")
    ids = f"{device.vendor_id:04x}:{device.device_id:04x}"
    return f"{vendor} {device.kind.upper()} {ids}".strip()


def _size(megabytes: int) -> str:
    return f"{megabytes} MB" if megabytes < 1000 else f"{megabytes / 1000:.1f} GB"
