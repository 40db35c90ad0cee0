"""What the errors of NVIDIA's providers mean."""

import re

from uort.packs import Failure

_OUT_OF_MEMORY = re.compile(
    r"CUDA failure 2:|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    r"|(CUBLAS|CUDNN)_STATUS_\w*ALLOC\w*_FAILED|CUFFT_ALLOC_FAILED"
    r"|Failed to allocate memory for requested buffer"  # The arena, and then `gpu_mem_limit`.
    r"|Available memory of \d+ is smaller than requested"
)
_CALL = re.compile(r"((CU[A-Z]+) failure (\d+): [^;]*?) ; GPU=.*?expr=(?:\w+::)*(\w+)", re.DOTALL)

_UNAVAILABLE = 46
# After one of these, every call in the process fails: bad memory, a watchdog or a faulting kernel.
_STICKY = (214, 700, 702, 710, 714, 715, 716, 717, 718, 719)


def explain(error: Exception) -> Failure | None:
    """The failed call and its status, without the host, source line and C++ signature."""
    message = str(error)
    if _OUT_OF_MEMORY.search(message):
        return Failure("the GPU ran out of memory", "out of memory")
    call = _CALL.search(message)
    if call is None:
        return None
    reason, status = f"{call[1]} (in {call[4]})", int(call[3]) if call[2] == "CUDA" else None
    if status == _UNAVAILABLE:
        return Failure(f"another process holds the GPU in exclusive mode: {reason}", "device busy")
    return Failure(reason, "device lost" if status in _STICKY else "error")
