"""The GPUs that a provider on this pack's runtime can use, and the one that a session gets."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from uort.packs import Availability, ProviderError, UsageError

from . import build, driver, libraries, remedies, support, visibility

GROUP = "nvidia"
"""The providers that count GPUs as CUDA does."""


class Demand(NamedTuple):
    """Which GPUs a provider runs on. The default is those that the CUDA provider has code for."""

    suits: Callable[[int], bool] | None = None
    needs: str = ""
    """The same in words, such as `TensorRT is for compute capability 7.5 or later`."""

    def met_by(self, capability: int) -> bool:
        """Whether a GPU of this compute capability will do."""
        return (self.suits or build.code().runs_on)(capability)

    def refusal(self, obstacle: support.Obstacle) -> ProviderError:
        """An obstacle as an error, with its fix."""
        if self.suits is not None and obstacle.code == "gpu-unsupported":
            return ProviderError(obstacle.reason, "use the CUDA provider on this GPU")
        return ProviderError(remedies.reason(obstacle), remedies.fix(obstacle))


def availability(demand: Demand) -> Availability:
    """Check the driver, the GPUs and NVIDIA's libraries. Raises ProviderError for what is wrong."""
    if remedies.both_installed():
        raise ProviderError(remedies.BOTH, remedies.keep_one_command())
    found = driver.read()
    if obstacle := support.obstacle(found, *demand):
        raise demand.refusal(obstacle)
    assert isinstance(found, driver.Driver)
    libraries.check()
    wheels = (family.wheel for family in (*libraries.FAMILIES, libraries.CUDNN))
    versions = {wheel: version for wheel in wheels if (version := remedies.version(wheel))}
    usable = (
        f"device_id {device_id}: {gpu}"
        for device_id, gpu in enumerate(visibility.visible(found.gpus))
        if demand.met_by(gpu.capability)
    )
    return Availability(True, devices=tuple(usable), versions={"driver": found.version, **versions})


class Selection(NamedTuple):
    """The GPU for one session."""

    device_id: int
    gpu: driver.Gpu

    @property
    def options(self) -> dict[str, str]:
        """The provider options that choose it. The default needs none."""
        return {"device_id": str(self.device_id)} if self.device_id else {}


def select(options: Mapping[str, Any], demand: Demand) -> Selection:
    """The GPU with the caller's `device_id`, or else the first that will do."""
    gpus = _by_device_id()
    asked = options.get("device_id")
    if asked is None:
        device_id = next((i for i, gpu in enumerate(gpus) if demand.met_by(gpu.capability)), 0)
    else:
        device_id = _whole_number(asked)
    if device_id >= len(gpus):
        listed = "; ".join(f"{index} is {gpu.name}" for index, gpu in enumerate(gpus))
        reason = f"there is no GPU with device_id {device_id}: {listed or 'none is visible'}"
        raise ProviderError(reason, f"correct device_id, or {visibility.VARIABLE}")
    if demand.met_by(gpus[device_id].capability):
        return Selection(device_id, gpus[device_id])
    obstacle = support.unsuited((gpus[device_id],), demand.needs)
    if any(demand.met_by(gpu.capability) for gpu in gpus):
        raise ProviderError(obstacle.reason, "leave out device_id, to get a GPU that it runs on")
    raise demand.refusal(obstacle)


def _by_device_id() -> list[driver.Gpu]:
    found = driver.read()
    gpus = found.gpus if isinstance(found, driver.Driver) else ()
    kinds = {gpu.capability: gpu for gpu in gpus}
    # Only CUDA knows how it numbers unlike GPUs, and the session is about to start it anyway.
    exact = driver.capabilities_by_ordinal() if len(kinds) > 1 else None
    if exact is not None and kinds.keys() >= set(exact):
        return [kinds[capability] for capability in exact]
    return visibility.visible(gpus)


def _whole_number(value: Any) -> int:
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = -1
    if number < 0:
        raise UsageError(f"device_id is {value!r}", "give a whole number, counting GPUs from 0")
    return number
