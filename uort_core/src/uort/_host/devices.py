"""Lists the GPUs and NPUs that the system reports, with or without a driver."""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["gpu", "npu"]

# The first four digits of a PCI class: VGA, 3D and other display controllers, and accelerators.
_KINDS: dict[str, Kind] = {"0300": "gpu", "0302": "gpu", "0380": "gpu", "1200": "npu"}
_CLASSES = {
    "gpu": "{4d36e968-e325-11ce-bfc1-08002be10318}",
    "npu": "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}",
}


class Device(NamedTuple):
    """One GPU or NPU on the PCI bus."""

    kind: Kind
    vendor_id: int
    device_id: int
    name: str = ""
    """What the system calls it. Only Windows says."""
    driver: str = ""
    """The kernel driver that is bound to it, if any."""

    def driver_version(self) -> str:
        """Return the driver's version as the system writes it. Linux's own drivers have none."""
        if sys.platform == "win32":
            drivers = rf"SYSTEM\CurrentControlSet\Control\Class\{_CLASSES[self.kind]}"
            for number in range(64):
                with (
                    contextlib.suppress(OSError),
                    winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, rf"{drivers}\{number:04}") as key,
                ):
                    if winreg.QueryValueEx(key, "DriverDesc")[0] == self.name:
                        return str(winreg.QueryValueEx(key, "DriverVersion")[0])
        elif self.driver:
            with contextlib.suppress(OSError):
                return Path("/sys/module", self.driver, "version").read_text().strip()
        return ""


def devices(root: Path = Path("/sys/bus/pci/devices")) -> list[Device]:
    """List every GPU and NPU on the PCI bus. It reads only records, and wakes no device."""
    return list(_from_windows() if sys.platform == "win32" else _from_sysfs(root))


def _from_sysfs(root: Path) -> Iterator[Device]:
    for folder in sorted(root.glob("*")):
        with contextlib.suppress(OSError, ValueError):
            if kind := _KINDS.get((folder / "class").read_text()[2:6]):
                ids = [int((folder / name).read_text(), 16) for name in ("vendor", "device")]
                link = folder / "driver"
                yield Device(kind, ids[0], ids[1], "", link.resolve().name if link.exists() else "")


def _from_windows() -> Iterator[Device]:
    for instance in _present_instances():
        values = _registry_values(rf"SYSTEM\CurrentControlSet\Enum\{instance}")
        identifiers = f"{values.get('HardwareID')} {values.get('CompatibleIDs')}"
        ids = re.search(r"VEN_([0-9A-F]{4})&DEV_([0-9A-F]{4})", instance.upper())
        pci_class = re.search(r"CC_(\w{4})", identifiers)
        if ids and pci_class and (kind := _KINDS.get(pci_class[1])):
            name = str(values.get("DeviceDesc", "")).rpartition(";")[2]
            yield Device(kind, int(ids[1], 16), int(ids[2], 16), name, values.get("Service", ""))


if sys.platform == "win32":
    import ctypes
    import winreg
    from typing import Any

    def _present_instances() -> list[str]:
        """The registry also remembers devices that were taken out, so ask which are present."""
        manager, size = ctypes.WinDLL("cfgmgr32"), ctypes.c_ulong()
        present_on_bus = 0x101  # CM_GETIDLIST_FILTER_ENUMERATOR | CM_GETIDLIST_FILTER_PRESENT
        if manager.CM_Get_Device_ID_List_SizeW(ctypes.byref(size), "PCI", present_on_bus):
            return []
        names = ctypes.create_unicode_buffer(size.value + 1)
        if manager.CM_Get_Device_ID_ListW("PCI", names, len(names), present_on_bus):
            return []
        return [name for name in "".join(names[:]).split("\0") if name]

    def _registry_values(path: str) -> dict[str, Any]:
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
                count = winreg.QueryInfoKey(key)[1]
                return dict(winreg.EnumValue(key, index)[:2] for index in range(count))
        except OSError:
            return {}

else:

    def _present_instances() -> list[str]:
        return []

    def _registry_values(path: str) -> dict[str, str]:
        return {}
