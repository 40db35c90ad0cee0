"""Explains the errors of Intel's GPU and NPU drivers, as OpenVINO quotes them."""

import re

from uort.packs import Failure

_NO_MEMORY = Failure("the device ran out of memory", "out of memory")
_DRIVER = Failure("the device's driver failed", "driver error", "run `uort doctor`")

# OpenCL's statuses, which the GPU gives, and Level Zero's, which the NPU gives. None counts as a
# lost device, since that would also close the provider's other devices, the CPU among them.
_MEANINGS = {
    "CL_MEM_OBJECT_ALLOCATION_FAILURE": _NO_MEMORY,
    "CL_OUT_OF_HOST_MEMORY": _NO_MEMORY,
    "CL_OUT_OF_RESOURCES": _DRIVER,
    "CL_DEVICE_NOT_AVAILABLE": _DRIVER,
    "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": _DRIVER,
    "ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY": _NO_MEMORY,
    "ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY": _NO_MEMORY,
    "ZE_RESULT_ERROR_DEVICE_LOST": _DRIVER,
    "ZE_RESULT_ERROR_UNINITIALIZED": _DRIVER,
    "ZE_RESULT_ERROR_NOT_AVAILABLE": _DRIVER,
}
_STATUS = rf"\b(?:{'|'.join(_MEANINGS)})\b"


def explain(error: Exception) -> Failure | None:
    """Say what the driver's status in an error means, or return None if it quotes none."""
    if status := re.search(_STATUS, str(error)):
        meaning = _MEANINGS[status[0]]
        return Failure(f"{meaning.reason} ({status[0]})", meaning.kind, meaning.fix)
    return None
