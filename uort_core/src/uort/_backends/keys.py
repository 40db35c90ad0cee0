"""Makes the cache's keys, which tie a stored result to all that it depends on."""

from typing import NamedTuple

from uort._backends.spec import ProviderOptions, SessionSpec
from uort._cache import digests
from uort._host import resources
from uort._packs import runtimes
from uort._packs.registry import Registry

_RULES = "0.1.0"
"""The last release that changed what a stored result means. Others keep what is stored."""

_WITHOUT_EFFECT = ("intra_op_num_threads", "inter_op_num_threads", "enable_profiling")
_VECTOR_FEATURES = ("sse", "avx", "amx", "fma", "f16c", "asimd", "sve", "bf16", "i8mm")


class Fingerprint(NamedTuple):
    """Identifies a provider's hardware and libraries."""

    hardware: object
    libraries: object


def fingerprint(registry: Registry, provider: str, cpus: int | None = None) -> Fingerprint:
    """Identify a provider's kind of hardware, or with `cpus` the very machine, as timings need."""
    found, runtime = registry.availability(provider), runtimes.loaded()
    features = resources.instruction_sets()
    vector = [name for name in features.split() if name.startswith(_VECTOR_FEATURES)]
    processor = (resources.processor(), *([features, cpus] if cpus else vector))  # Hashed as text.
    devices = found.devices
    if not registry.tells_like_devices_apart:
        devices = devices[:1] if found.alike else tuple(dict.fromkeys(devices))
    return Fingerprint(
        hardware=[processor, devices],
        libraries=[provider, dict(found.versions), runtime.name, runtime.version, _RULES],
    )


def of_spec(registry: Registry, spec: SessionSpec, *more: object) -> str | None:
    """Return a key that is equal for specs which compute alike, on any number of threads.

    It is None if the model or its options cannot be identified.
    """

    def lasting(name: str, options: ProviderOptions) -> ProviderOptions:
        addresses = registry.provider(name).process_options
        if registry.availability(name).alike and not registry.tells_like_devices_apart:
            options = {key: value for key, value in options.items() if key != "device_id"}
        return {key: key in addresses or value for key, value in options.items()}

    digest, options = spec.model.original.digest, spec.options.without(_WITHOUT_EFFECT).key
    if digest is None or options is None:
        return None
    providers = [
        (name, lasting(name, given), fingerprint(registry, name))
        for name, given in {spec.provider: spec.provider_options, **spec.companions}.items()
    ]
    return digests.of_value(digest, options, spec.keywords, providers, more)
