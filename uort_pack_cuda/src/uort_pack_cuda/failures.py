"""Explains the errors of NVIDIA's providers.

ONNX Runtime passes a library's status on only as text, so the status is read from the message.
"""

import re

from uort.packs import Failure

from . import driver, statuses

# The two ways in which the provider quotes a status: from a library call, and from a kernel.
_CALL = re.compile(
    r"(?P<words>(?P<library>CU[A-Z]+) failure (?P<code>\d+): [^;]*?) ; GPU=.*?"
    r"expr=(?:\w+::)*(?P<function>\w+)",
    re.DOTALL,
)
_NAME = re.compile(
    r"\b(?P<name>cudaError[A-Z]\w+|CUDA_ERROR_\w+|CU[A-Z]+_STATUS_\w+)(?::[^;\n]+)?"
    r"|CUDNN_FE failure \d+: \w+"
)
_NO_MEMORY = re.compile(
    r"Failed to allocate memory for requested buffer"  # The arena, and then `gpu_mem_limit`.
    r"|Available memory of \d+ is smaller than requested"
)
_NO_ENGINE = re.compile(r"TensorRT.* (?:failed to|could not) .*(?:engine|context)", re.IGNORECASE)

_ROOM_TO_BUILD = 256 * 2**20
_NOT_INITIALIZED = 3

_OUT_OF_MEMORY = Failure(
    "the GPU ran out of memory", "out of memory", "free some: `nvidia-smi` shows what holds it"
)
_FIXES = {
    "device busy": "wait for the other process, or set the GPU's compute mode to default",
    "driver error": "check the GPU with `nvidia-smi`, and run `uort doctor`",
}
_AFTER_FORK = "if this process was forked after CUDA had been started, use spawn instead of fork"


def explain(error: Exception) -> Failure | None:
    """Say what an exception means, or return None if it is not from NVIDIA's libraries.

    Call this on the thread that met the error, because it asks for the state of its context.
    """
    message = str(error)
    failure = _quoted(message)
    if failure is not None and failure.kind != "driver error":
        return failure
    # After a sticky error, cuBLAS, cuDNN and TensorRT say only that they failed. CUDA knows why.
    if context := driver.context():
        if statuses.of_code("CUDA", context.status) == "device lost":
            reason = f"the GPU faulted with CUDA error {context.status}"
            return Failure(f"{reason}: {failure.reason}" if failure else reason, "device lost")
        if (
            not context.status
            and context.free_bytes < _ROOM_TO_BUILD
            and _NO_ENGINE.search(message)
        ):
            return _OUT_OF_MEMORY
    return failure


def _quoted(message: str) -> Failure | None:
    """The status that the message quotes, without the host, source line and C++ signature."""
    if _NO_MEMORY.search(message):
        return _OUT_OF_MEMORY
    if call := _CALL.search(message):
        status = call["library"], int(call["code"])
        reason, kind = f"{call['words']} (in {call['function']})", statuses.of_code(*status)
        if status == ("CUDA", _NOT_INITIALIZED):
            return Failure(reason, kind, _AFTER_FORK)
    elif named := _NAME.search(message):
        reason, kind = named[0].strip(), statuses.of_name(named["name"])
    else:
        return None
    if kind == "device busy":
        reason = f"another process holds the GPU: {reason}"
    return (
        _OUT_OF_MEMORY if kind == "out of memory" else Failure(reason, kind, _FIXES.get(kind, ""))
    )
