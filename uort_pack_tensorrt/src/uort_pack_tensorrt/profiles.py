"""Makes optimisation profiles: the range of input shapes that one engine is built for."""

from collections import Counter
from collections.abc import Mapping, Sequence

Shapes = Mapping[str, tuple[int, ...]]


def covering(samples: Sequence[Shapes], prefix: str) -> dict[str, str]:
    """Return options for the narrowest profile that holds every sample, best for the commonest.

    There are none if the provider's syntax cannot express the samples: it splits at every comma,
    and at a name's first colon, which TensorFlow's exports all have.
    """
    names = [name for name, shape in samples[0].items() if shape] if samples else []
    for name in names:
        ranks = {len(sample.get(name, ())) for sample in samples}
        if len(ranks) > 1 or "," in name or ":" in name:
            return {}
    if not names:
        return {}
    seen = Counter(tuple(tuple(sample[name]) for name in names) for sample in samples)
    sizes = [list(zip(*shapes, strict=True)) for shapes in zip(*seen, strict=True)]
    bounds = {
        "min": [tuple(map(min, axes)) for axes in sizes],
        "opt": list(seen.most_common(1)[0][0]),
        "max": [tuple(map(max, axes)) for axes in sizes],
    }
    return {
        f"{prefix}_profile_{bound}_shapes": ",".join(
            f"{name}:{'x'.join(map(str, shape))}" for name, shape in zip(names, shapes, strict=True)
        )
        for bound, shapes in bounds.items()
    }
