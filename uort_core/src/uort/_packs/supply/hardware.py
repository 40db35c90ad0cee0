"""Finds the GPUs and NPUs, and the smallest set of packs that would drive those with none."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from uort._host import devices, dxgi, nvml, system
from uort._packs import catalog
from uort._packs.catalog import Entry

_MICROSOFT = 0x1414
"""The maker of the adapters that Windows itself supplies, as for a remote desktop."""


@dataclass(frozen=True, kw_only=True)
class Accelerator:
    """A GPU or an NPU."""

    kind: str
    name: str
    vendor_id: int
    device_id: int
    driver: str = ""
    driver_version: str = ""
    capability: int = 0
    """Its compute capability times ten, if its driver tells."""
    cuda: int = 0
    """The newest major release of CUDA that its driver runs, if that tells."""


def accelerators() -> list[Accelerator]:
    """List every GPU and NPU, with its driver."""
    listed = devices.devices()
    if not any(device.kind == "gpu" for device in listed):
        listed += [
            devices.Device("gpu", adapter.vendor_id, adapter.model_id, adapter.name, "WDDM")
            for adapter in dxgi.adapters()
            if not adapter.software and adapter.vendor_id != _MICROSOFT
        ]
    found = [
        Accelerator(
            kind=device.kind,
            name=device.name or _name(device),
            vendor_id=device.vendor_id,
            device_id=device.device_id,
            driver=device.driver,
            driver_version=device.driver_version(),
        )
        for device in listed
    ]
    driver = nvml.read()
    if isinstance(driver, nvml.NoDriver) or not driver.gpus:
        return found
    on_bus = [device for device in found if device.vendor_id == nvml.VENDOR_ID]
    others = [device for device in found if device.vendor_id != nvml.VENDOR_ID]
    return _as_nvml_sees(on_bus, driver) + others


def _as_nvml_sees(on_bus: list[Accelerator], driver: nvml.Driver) -> list[Accelerator]:
    """NVIDIA's GPUs, with what their driver says of them."""
    if len(on_bus) != len(driver.gpus):  # A container sees its host's bus, and WSL a virtual one.
        unknown = Accelerator(kind="gpu", name="", vendor_id=nvml.VENDOR_ID, device_id=0)
        on_bus = [unknown] * len(driver.gpus)
    version, cuda = driver.version, nvml.newest_cuda()
    return [
        replace(device, name=gpu.name, capability=gpu.capability, driver_version=version, cuda=cuda)
        for device, gpu in zip(on_bus, driver.gpus, strict=True)
    ]


def this_platform() -> str:
    """Name this system and processor as the catalog does, such as `linux-x86_64`."""
    name = "windows" if system.WINDOWS else "linux" if system.LINUX else "macos"
    return f"{name}-{system.machine()}"


def drives(entry: Entry, device: Accelerator, platform: str) -> bool:
    """Say whether the pack would run on the device, with its present driver or a new one."""
    if device.driver in entry.kernel_drivers:
        return True
    if device.kind not in entry.kinds or device.vendor_id not in entry.vendors:
        return False
    old_series = 0 < nvml.series(device.driver_version) < entry.oldest_driver
    if device.cuda < entry.cuda if device.cuda else old_series:
        return False
    if not device.capability:
        return device.device_id in entry.device_ids
    built = entry.capabilities.get(platform)
    return built is None or any(device.capability in span for span in built)


def idle(
    present: Sequence[Accelerator],
    providers: Collection[str],
    platform: str,
    among: Iterable[Entry] = catalog.CATALOG,
) -> dict[Accelerator, list[Entry]]:
    """Map each device that none of these providers drives to the packs that would."""
    offered = [entry for entry in among if platform in entry.megabytes]
    installed = [entry for entry in catalog.CATALOG if entry.provider in providers]
    return {
        device: offers
        for device in present
        if (offers := [entry for entry in offered if drives(entry, device, platform)])
        and not any(drives(entry, device, platform) for entry in installed)
    }


def smallest(offers: Iterable[list[Entry]], platform: str) -> list[Entry]:
    """Choose the set of packs with the least to download that includes one from each list."""
    lists = {tuple(entry.distribution for entry in entries) for entries in offers}
    covers = (
        [catalog.BY_DISTRIBUTION[n] for n in sorted({*names})]
        for names in itertools.product(*lists)
    )
    # Two packs of one provider cannot share an environment.
    sound = (cover for cover in covers if len({entry.provider for entry in cover}) == len(cover))
    return min(sound, key=lambda cover: sum(e.megabytes[platform] for e in cover), default=[])


def _name(device: devices.Device) -> str:
    vendor = catalog.VENDORS.get(device.vendor_id, "")
    ids = f"{device.vendor_id:04x}:{device.device_id:04x}"
    return f"{vendor} {device.kind.upper()} {ids}".strip()
