"""Finds the GPUs that a provider on this pack's runtime can use, and picks one for a session."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from uort.hardware import nvml
from uort.packs import Availability, ProviderError, UsageError, install_command, pci_devices

from . import build, libraries, remedies, support, visibility

GROUP = "nvidia"
"""The providers that count GPUs as CUDA does."""
VARIABLES = (visibility.VARIABLE, "CUDA_DEVICE_ORDER")
"""The environment variables that change how they are counted."""

_TURING = 75
_LAST_CUDNN_BEFORE_TURING = (9, 10)


class Demand(NamedTuple):
    """Says which GPUs a provider runs on: by default, those the CUDA provider has code for."""

    suits: Callable[[int], bool] | None = None
    needs: str = ""
    """The same in words, such as `TensorRT is for compute capability 7.5 or later`."""

    def met_by(self, capability: int) -> bool:
        """Say whether a GPU of this compute capability will do."""
        return (self.suits or build.code().runs_on)(capability)

    def refusal(self, obstacle: support.Obstacle) -> ProviderError:
        """Turn an obstacle into an error, with its fix."""
        if self.suits is not None and obstacle.code == "gpu-unsupported":
            return ProviderError(obstacle.reason, "use the CUDA provider on this GPU")
        return ProviderError(remedies.reason(obstacle), remedies.fix(obstacle))


def availability(demand: Demand) -> Availability:
    """Check the driver, the GPUs and NVIDIA's libraries. Raises ProviderError for what is wrong."""
    if remedies.both_installed():
        raise ProviderError(remedies.BOTH, remedies.keep_one_command())
    found, gpus = nvml.read(), visibility.in_this_process()
    if obstacle := support.obstacle(found, gpus, *demand):
        raise demand.refusal(obstacle)
    assert isinstance(found, nvml.Driver)
    libraries.check()
    usable = {index: gpu for index, gpu in enumerate(gpus) if demand.met_by(gpu.capability)}
    _require_cudnn_for(max(usable.values(), key=operator.attrgetter("capability")))
    wheels = (family.wheel for family in (*libraries.FAMILIES, libraries.CUDNN))
    versions = {wheel: version for wheel in wheels if (version := remedies.version(wheel))}
    return Availability(
        True,
        devices=tuple(f"device_id {index}: {gpu}" for index, gpu in usable.items()),
        versions={"driver": found.version, **versions},
        alike=len(set(map(str, gpus))) == 1,
    )


def are_expected() -> bool:
    """Say whether there is an NVIDIA GPU that the user has not hidden, with a driver or not."""
    found = nvml.read()
    if isinstance(found, nvml.Driver) and found.gpus:
        return bool(visibility.in_this_process())
    if isinstance(found, nvml.NoDriver) and found.cause == "mismatch":
        return not visibility.hides_all()
    on_bus = any(device.vendor_id == nvml.VENDOR_ID for device in pci_devices())
    return on_bus and not visibility.hides_all()


class Selection(NamedTuple):
    """The GPU for one session."""

    device_id: int
    gpu: nvml.Gpu

    @property
    def options(self) -> dict[str, str]:
        """The provider options that choose it. The default needs none."""
        return {"device_id": str(self.device_id)} if self.device_id else {}


def select(options: Mapping[str, Any], demand: Demand) -> Selection:
    """Choose the GPU with the caller's `device_id`, or else the first that will do."""
    gpus = visibility.in_this_process(may_start=True)
    asked = options.get("device_id")
    if asked is None:
        device_id = next((i for i, gpu in enumerate(gpus) if demand.met_by(gpu.capability)), 0)
    else:
        device_id = _whole_number(asked)
    if not 0 <= device_id < len(gpus):  # Programs write -1 to mean "no GPU".
        listed = "; ".join(f"{index} is {gpu.name}" for index, gpu in enumerate(gpus))
        reason = f"there is no GPU with device_id {device_id}: {listed or 'none is visible'}"
        raise ProviderError(reason, f"correct device_id, or {visibility.VARIABLE}")
    if demand.met_by(gpus[device_id].capability):
        return Selection(device_id, gpus[device_id])
    obstacle = support.unsuited([gpus[device_id]], demand.needs)
    if any(demand.met_by(gpu.capability) for gpu in gpus):
        raise ProviderError(obstacle.reason, "leave out device_id, to get a GPU that it runs on")
    raise demand.refusal(obstacle)


def _require_cudnn_for(gpu: nvml.Gpu) -> None:
    """Raise ProviderError if the installed cuDNN has dropped this GPU's generation."""
    version = remedies.version(libraries.CUDNN.wheel) or ""
    if gpu.capability < _TURING and remedies.release(version)[:2] > _LAST_CUDNN_BEFORE_TURING:
        reason = f"cuDNN {version} has no code for {gpu}: that needs 9.10 or older"
        raise ProviderError(reason, install_command(f"{build.DISTRIBUTION}[pascal]"))


def _whole_number(value: Any) -> int:
    try:
        return int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        fix = "give a whole number, counting GPUs from 0"
        raise UsageError(f"device_id is {value!r}", fix) from None
