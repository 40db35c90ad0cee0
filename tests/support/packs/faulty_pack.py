"""The real OpenVINO pack, on hardware that fails on request.

A fault in the provider option `fault` strikes that session. One in the variable FAULT strikes every
session, the probe's included.
"""

import dataclasses
import os
import signal
import time

from uort.packs import Candidate, hookimpl
from uort_pack_openvino import pack
from uort_pack_openvino.pack import uort_availability, uort_load, uort_pack  # noqa: F401


@hookimpl
def uort_configure(request):
    options = dict(request.options)
    fault = options.pop("fault", os.environ.get("FAULT"))
    if log := os.environ.get("FAULT_LOG"):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
    if fault == "crash" and not os.environ.get("FAULT_CURED"):
        os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    if fault == "hang":
        time.sleep(600)
    if fault == "imprecise":
        options["precision"] = "BF16"
    setup = pack.uort_configure(dataclasses.replace(request, options=options))
    return dataclasses.replace(setup, precision="float32", on_cpu=fault != "device")


@hookimpl
def uort_candidates():
    for fault in ("crash", "hang"):
        yield Candidate(label=fault, options={"fault": fault})
    yield Candidate(label="fixed shapes", fixed_shapes=True)
