"""The part of the doctor that imports `onnxruntime` and the packs.

It runs in a worker process, and `inspection.py` calls it, one method at a time.
"""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uort._errors import ProviderError, UortError
from uort._host import binaries, resources
from uort._packs import discovery, distributions, runtimes, stock
from uort._packs.contract import CPU, Provider
from uort._packs.loaded import LoadedPack, SetAside

if TYPE_CHECKING:
    from uort._backends.factory import Backends

Record = dict[str, Any]


class Inspector:
    """Answers the doctor's questions with plain values.

    Any call may kill the process, so each one tries only one thing.
    """

    def carried_folder(self) -> str | None:
        """Return the folder of the runtime that will be imported, or None for the stock one."""
        carried = runtimes.choose(stock.folder() or "").carried
        return carried.folder if carried else None

    def runtime(self) -> Record:
        """Import `onnxruntime`, and say which build that gave and which others failed."""
        import onnxruntime

        choice = runtimes.imported()
        faults = [
            (reason, carried and carried.distribution, carried and carried.folder)
            for reason, carried in (choice.faults if choice else ())
        ]
        path = str(Path(onnxruntime.__file__).parent)
        return {**runtimes.loaded()._asdict(), "path": path, "faults": faults}

    def load(self, name: str, with_runtime: bool) -> None:
        """Load one distribution's packs, to see whether the process survives."""
        for pack in discovery.discover(d for d in distributions.packs() if d.name == name):
            if isinstance(pack, LoadedPack):
                _findings(pack, with_runtime)

    def packs(self, with_runtime: bool) -> Record:
        """Return the packs' providers and findings, and the packs that were set aside."""
        found = list(discovery.discover())
        loaded = [pack for pack in found if isinstance(pack, LoadedPack)]
        findings = [finding for pack in loaded for finding in _findings(pack, with_runtime)]
        aside = [pack if isinstance(pack, SetAside) else pack.fault for pack in found]
        return {
            "providers": [(p.name, p.short_name) for pack in loaded for p in pack.pack.providers],
            "findings": findings,
            "set_aside": [pack._asdict() for pack in aside if pack],
        }

    def providers(self) -> list[Record]:
        """Describe every provider that runs models, trying each available one on a convolution."""
        registry = self._backends.registry
        listed = [
            provider
            for provider in registry.providers()
            if provider.automatic or registry.owner(provider.name) in registry.packs
        ]
        records = [self._describe(provider) for provider in listed]
        with ThreadPoolExecutor(max(2, min(4, resources.usable_cpus()))) as pool:
            list(pool.map(self._prove, (r for r in records if r["state"] == "available")))
        return records

    def set_aside(self) -> list[Record]:
        """Return the packs that have been set aside by now."""
        return [pack._asdict() for pack in self._backends.registry.set_aside]

    def place(self, model: str, provider: str) -> Record:
        """Load a model on a provider, and say which nodes it takes. A faulty model raises."""
        from uort._sessions.api import create_session, explain

        try:
            session = create_session(
                model, prefer=[provider], strict=True, verify=False, quiet=True, background=False
            )
        except ProviderError as error:
            reason = error.reason.removeprefix(f"the session cannot use {provider}: ")
            return {"accepted": False, "reason": reason}
        found = explain(session)
        on_cpu = {} if provider == CPU else dict(found.operators.get(CPU, {}))
        return {"accepted": True, "nodes": dict(found.nodes), "on_cpu": on_cpu}

    @functools.cached_property
    def _backends(self) -> "Backends":
        from uort._sessions.api import backends_of

        return backends_of(None)

    def _describe(self, provider: Provider) -> Record:
        registry = self._backends.registry
        found = registry.availability(provider.name)
        return {
            "name": provider.name,
            "short_name": provider.short_name,
            "state": "available" if found.available else "installed",
            "reason": str(found.reason),
            "fix": str(found.fix),
            "devices": [str(device) for device in found.devices],
            "versions": {str(name): str(version) for name, version in found.versions.items()},
            "libraries": [str(path) for path in _libraries(provider)],
            "folders": [str(path) for path in registry.owner(provider.name).pack.library_dirs],
        }

    def _prove(self, record: Record) -> None:
        from uort._backends import probes

        try:
            probes.prove(self._backends, record["name"], fresh=True)
            record["state"] = "working"
        except UortError as error:
            record.update(reason=error.reason, fix=error.fix)


def _findings(pack: LoadedPack, with_runtime: bool) -> list[Record]:
    for provider in pack.pack.providers if with_runtime else ():  # It may import the runtime.
        pack.availability(provider)
    try:
        return [dataclasses.asdict(finding) for finding in pack.diagnose()]
    except UortError as error:
        if pack.fault:
            return []
        return [{"code": "pack-declined", "problem": error.reason, "fix": error.fix}]


def _libraries(provider: Provider) -> list[Path]:
    """Return what the runtime loads for a provider: its plugin, or a library beside the binding."""
    if provider.plugin:
        return [provider.plugin]
    part = provider.name.removesuffix("ExecutionProvider").lower()
    homes = (Path(c.folder, "capi") for c in runtimes.installed() if c.name == provider.runtime)
    files = (file for home in homes for file in home.glob(f"*onnxruntime_providers_{part}.*"))
    return list(filter(binaries.is_library, files))
