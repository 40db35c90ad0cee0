"""Sorts the status codes of NVIDIA's libraries by what is at fault.

The numbers and names are those of NVIDIA's driver_types.h, cublas_api.h and cudnn_graph.h. Only a
status whose kind is `error` is about the model. One that is not listed is put down to the driver.
"""

from typing import Literal

Kind = Literal["error", "out of memory", "device busy", "device lost", "driver error"]

STATUSES: dict[Kind, dict[tuple[str, int], str]] = {
    "out of memory": {
        ("CUDA", 2): "cudaErrorMemoryAllocation",
        ("CUDA driver", 2): "CUDA_ERROR_OUT_OF_MEMORY",
        ("CUBLAS", 3): "CUBLAS_STATUS_ALLOC_FAILED",
        ("CUDNN", 4003): "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        ("CUDNN", 4004): "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        ("CUFFT", 2): "CUFFT_ALLOC_FAILED",
        ("CURAND", 102): "CURAND_STATUS_ALLOCATION_FAILED",
    },
    "device busy": {
        ("CUDA", 46): "cudaErrorDevicesUnavailable",
        ("CUDA", 216): "cudaErrorDeviceAlreadyInUse",
        ("CUDA", 808): "cudaErrorMpsMaxClientsReached",
        ("CUDA", 809): "cudaErrorMpsMaxConnectionsReached",
    },
    # The "sticky" errors. After one of them, every call in the process fails.
    "device lost": {
        ("CUDA", 214): "cudaErrorECCUncorrectable",
        ("CUDA", 220): "cudaErrorNvlinkUncorrectable",
        ("CUDA", 226): "cudaErrorContained",
        ("CUDA", 700): "cudaErrorIllegalAddress",
        ("CUDA", 702): "cudaErrorLaunchTimeout",
        ("CUDA", 710): "cudaErrorAssert",
        ("CUDA", 714): "cudaErrorHardwareStackError",
        ("CUDA", 715): "cudaErrorIllegalInstruction",
        ("CUDA", 716): "cudaErrorMisalignedAddress",
        ("CUDA", 717): "cudaErrorInvalidAddressSpace",
        ("CUDA", 718): "cudaErrorInvalidPc",
        ("CUDA", 719): "cudaErrorLaunchFailure",
        ("CUDA", 721): "cudaErrorTensorMemoryLeak",
        ("CUDA", 810): "cudaErrorMpsClientTerminated",
        ("CUDA", 911): "cudaErrorExternalDevice",
    },
    "driver error": {
        ("CUDA", 3): "cudaErrorInitializationError",
        ("CUDNN", 3005): "CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER",
        ("CUDNN", 3006): "CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART",
        ("CUDNN", 3008): "CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING",
        ("CUDNN", 3009): "CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE",
    },
    "error": {
        ("CUDA", 1): "cudaErrorInvalidValue",
        ("CUDA", 9): "cudaErrorInvalidConfiguration",
        ("CUDA", 98): "cudaErrorInvalidDeviceFunction",
        ("CUDA", 209): "cudaErrorNoKernelImageForDevice",
        ("CUDA", 701): "cudaErrorLaunchOutOfResources",
        ("CUDA", 720): "cudaErrorCooperativeLaunchTooLarge",
        ("CUBLAS", 7): "CUBLAS_STATUS_INVALID_VALUE",
        ("CUBLAS", 8): "CUBLAS_STATUS_ARCH_MISMATCH",
        ("CUBLAS", 15): "CUBLAS_STATUS_NOT_SUPPORTED",
        ("CUDNN", 2000): "CUDNN_STATUS_BAD_PARAM",
        ("CUDNN", 3000): "CUDNN_STATUS_NOT_SUPPORTED",
    },
}

_BY_CODE = {code: kind for kind, statuses in STATUSES.items() for code in statuses}
_BY_NAME = {name: kind for kind, statuses in STATUSES.items() for name in statuses.values()}


def of_code(library: str, code: int) -> Kind:
    """Return the kind of a library's status code. cuDNN's codes are grouped by the thousand."""
    category = code // 1000 * 1000 if library == "CUDNN" else code
    return _BY_CODE.get((library, code)) or _BY_CODE.get((library, category), "driver error")


def of_name(name: str) -> Kind:
    """Return the kind of the status with this name."""
    return _BY_NAME.get(name, "driver error")
