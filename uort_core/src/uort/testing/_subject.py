"""The child process's side of the contract suite. Most methods list what the pack does wrong."""

import contextlib
import importlib.metadata
import io
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from uort._errors import ProviderError
from uort._host import binaries
from uort._packs.contract import CPU, Provider, Request, Setup, Workload
from uort._packs.distributions import ENTRY_POINT_GROUP
from uort._packs.loaded import LoadedPack, Origin

Entry = tuple[str, str]
"""An entry point's name and value."""

_HEAVY = ("onnxruntime", "torch", "tensorflow", "jax")


class Subject:
    """Examines a pack. Each method loads it afresh, and raises if a hook breaks the contract."""

    def discovery(self, entry: Entry) -> list[str]:
        """Check that loading the pack is cheap, since every program that uses UORT does it."""
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
            _load(entry)
        problems = [f"loading it imports {name}" for name in _HEAVY if name in sys.modules]
        return problems + [f"loading it prints {out.getvalue()!r}"] * bool(out.getvalue())

    def record(self, entry: Entry) -> list[str]:
        """Check that the pack's names are usable, and its files whole."""
        pack = _load(entry).pack
        problems = [problem for provider in pack.providers for problem in _of_provider(provider)]
        if pack.name != entry[0]:
            problems.append(f"its record is named {pack.name!r}, and its entry point {entry[0]!r}")
        if pack != _load(entry).pack:
            problems.append("uort_pack gives a different record each time")
        if not pack.providers:
            problems.append("it has no provider")
        for names in ([p.name for p in pack.providers], [p.short_name for p in pack.providers]):
            problems += [f"{name} is listed twice" for name in set(names) if names.count(name) > 1]
        for folder in pack.library_dirs:
            if not (folder.is_absolute() and folder.is_dir()):
                problems.append(f"{folder} is not the absolute path of a folder")
            problems += filter(
                None, map(binaries.defect, filter(binaries.is_library, folder.glob("*")))
            )
        return problems

    def explanations(self, entry: Entry) -> list[str]:
        """Check that whatever does not work has a reason and a fix."""
        pack, problems = _load(entry), []
        for provider in pack.pack.providers:
            found = pack.availability(provider)
            _raise_fault(pack)
            if not found.available and not (found.reason and found.fix):
                problems.append(f"{provider.name} is unavailable without a reason and a fix")
            if found != pack.availability(provider):
                problems.append(f"the availability of {provider.name} differs each time")
            texts = (*found.devices, *found.versions, *found.versions.values())
            if isinstance(found.devices, str) or not all(isinstance(text, str) for text in texts):
                problems.append(f"the devices or versions of {provider.name} are not strings")
        for finding in pack.diagnose():
            if not (finding.code and finding.problem and finding.fix):
                problems.append(f"{finding} lacks a code, a problem or a fix")
        return problems

    def availability(self, entry: Entry) -> list[tuple[str, str | None, str | None]]:
        """List each provider's name and runtime, and why it is not available if it is not."""
        pack = _load(entry)
        found = {provider: pack.availability(provider) for provider in pack.pack.providers}
        _raise_fault(pack)
        return [
            (provider.name, provider.runtime, None if state.available else str(state.reason))
            for provider, state in found.items()
        ]

    def setups(self, entry: Entry, name: str) -> list[str]:
        """Check that the default set-up, the cached ones and each candidate suit the runtime."""
        pack = _load(entry)
        provider = next(provider for provider in pack.pack.providers if provider.name == name)
        request = Request(provider=provider)
        default = pack.configure(request)
        problems = list(_of_setup("the default set-up", default))
        with tempfile.TemporaryDirectory() as folder:
            for filled in (False, True):
                if cached := pack.compile_cache(request, default, Path(folder), filled=filled):
                    problems += _of_setup("the cached set-up", cached)
                    if cached.model and not cached.model.is_relative_to(folder):
                        problems.append(f"the compiled model {cached.model} is outside its folder")
        workload = Workload(shapes=({"x": (1, 8)},), dynamic=True, cpus=8, reduced_precision=False)
        candidates = pack.candidates(provider, workload)
        if len({candidate.label for candidate in candidates}) < len(candidates):
            problems.append("two candidates have one label")
        for candidate in candidates:
            subject = f"the candidate {candidate.label!r}"
            problems += _of_setup(
                subject, Setup(session=candidate.session, config=candidate.config)
            )
            try:
                options = json.loads(json.dumps(candidate.options))
                setup = pack.configure(Request(provider=provider, options=options))
            except TypeError:
                problems.append(f"the options of {subject} cannot be stored as JSON")
            except ProviderError:  # It may decline a candidate, but not fail on it.
                _raise_fault(pack)
            else:
                problems += _of_setup(subject, setup)
                if setup.precision not in ("float32", default.precision):
                    problems.append(f"{subject} lowers the precision, which nobody allowed")
        return problems

    def convolution(self, entry: Entry, name: str) -> list[str]:
        """Check that the provider takes a convolution and gets it right."""
        from uort._backends import probes
        from uort._sessions.api import Environment, backends_of

        with tempfile.TemporaryDirectory() as cache:
            environment = Environment(packs=[entry[1].partition(":")[0]], cache_dir=cache)
            probes.prove(backends_of(environment), name, fresh=True)
        return []


def _load(entry: Entry) -> LoadedPack:
    plugin = importlib.metadata.EntryPoint(*entry, ENTRY_POINT_GROUP).load()
    return LoadedPack(plugin, Origin(*entry))


def _raise_fault(pack: LoadedPack) -> None:
    if pack.fault:
        raise ProviderError(pack.fault.reason)


def _of_provider(provider: Provider) -> Iterator[str]:
    if not re.fullmatch(r"[a-z][a-z0-9-]*", provider.short_name):
        yield f"the short name {provider.short_name!r} is not lower-case letters, digits and dashes"
    if provider.name == CPU or not 0 < provider.rank < 1000:
        yield f"{provider.name} must rank from 1 to 999, ahead of the CPU provider"
    for companion in provider.companions:
        if not companion.endswith("ExecutionProvider"):
            yield f"the companion {companion!r} is not a provider's full name"
    if provider.plugin and not provider.plugin.is_absolute():
        yield f"the plugin {provider.plugin} is not an absolute path"
    elif provider.plugin and (defect := binaries.defect(provider.plugin)):
        yield defect


def _of_setup(subject: str, setup: Setup) -> Iterator[str]:
    import onnxruntime

    for key, value in (*setup.options.items(), *setup.config.items()):
        if not (isinstance(key, str) and isinstance(value, str)):
            yield f"{subject} has {key!r}: {value!r}, and the runtime takes only strings"
    for attribute in setup.session:
        if not hasattr(onnxruntime.SessionOptions, attribute):
            yield f"{subject} sets {attribute!r}, which SessionOptions does not have"
