"""Asks uv which wheels a target needs. Unlike pip, it evaluates markers for the target."""

import re
import sys
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from uort._errors import UortError
from uort._install import tools
from uort._packs.distributions import is_own
from uort._packs.supply import provenance
from uort._packs.supply.settings import Sources, local_path, without_passwords
from uort._packs.supply.targets import Target
from uort._shipping import own_wheels

_PYPI = "https://pypi.org/simple"
_UNAVAILABLE = re.compile(
    r"no versions? of ([\w.-]+)|([\w.-]+)\S* (?:has|have) no (?:usable )?wheels"
    r"|([\w.-]+) was not found"
)


@dataclass(frozen=True)
class Wheel:
    """One wheel that the target needs."""

    name: str
    version: str
    location: str
    """A URL or a path."""
    sha256: str | None
    size: int | None

    @property
    def file(self) -> str:
        """Its file name."""
        path = local_path(self.location)
        return path.name if path else unquote(urlsplit(self.location).path).rpartition("/")[2]


class Resolver:
    """Resolves requirements for one target, given UORT's own wheels and those already gathered.

    `preferred` names every wheel gathered before, so that a damaged one comes back as it was.
    """

    def __init__(
        self,
        uv: Sequence[str],
        target: Target,
        own: Mapping[str, list[Path]],
        kept: Iterable[Path],
        preferred: Iterable[str],
        scratch: Path,
    ) -> None:
        self._uv, self._target, self._own, self._scratch = uv, target, own, scratch
        self._kept = [wheel for wheel in kept if not is_own(own_wheels.project(wheel.name))]
        self._preferred = [name for name in preferred if not is_own(own_wheels.project(name))]

    def resolve(self, requirements: Sequence[str], sources: Sources) -> list[Wheel]:
        """Return the wheels that satisfy the requirements, preferring versions at hand."""
        wanted, lock = self._scratch / "requirements.in", self._scratch / "pylock.toml"
        wanted.write_text("\n".join(requirements), encoding="utf-8")
        lock.write_text(self._preferences(), encoding="utf-8")
        constraints = "\n".join([*self._stand_in_pins(), *sources.constraints])
        (self._scratch / "constraints.in").write_text(constraints, encoding="utf-8")
        command = [
            *(*self._uv, "pip", "compile", wanted.name, f"--output-file={lock.name}", "--quiet"),
            *("--only-binary=:all:", "--no-python-downloads"),
            *("--constraints=constraints.in", *self._target.uv_options()),
        ]
        variables = {**self._target.uv_variables(), "UV_PYTHON": sys.executable}
        options = self._source_options(sources, variables)
        # The first index that has a name ends the search, which keeps UORT's names off the others.
        done = tools.run(
            [*command, *options, "--index-strategy=first-index"], variables, self._scratch
        )
        own_is_missing = any(map(is_own, _unavailable_names(done.stderr)))
        if sources.extra_index_urls and "No solution" in done.stderr and not own_is_missing:
            # pip looks in every index, so an extra one must not hide the main one's wheels.
            own, *extra = variables["UV_INDEX"].split()
            variables["UV_INDEX"] = " ".join([own, sources.index_url or _PYPI, *extra])
            options.append("--index-strategy=unsafe-first-match")
            done = tools.run([*command, *options], variables, self._scratch)
        if done.returncode:
            raise self._explain(done.stderr, sources)
        packages = tomllib.loads(lock.read_text(encoding="utf-8"))["packages"]
        return [self._choose(package, sources) for package in packages]

    def _stand_in_pins(self) -> list[str]:
        """Pin each build to its placeholder, since with --no-index nothing ranks that first."""
        stand_ins = {name: wheels[0].name for name, wheels in self._own.items() if not is_own(name)}
        return [f"{name}=={file.split('-')[1]}" for name, file in stand_ins.items()]

    def _preferences(self) -> str:
        pins = [(own_wheels.project(name), name.split("-")[1]) for name in self._preferred]
        tables = [f'{{ name = "{name}", version = "{version}" }}' for name, version in pins]
        return f'lock-version = "1.0"\ncreated-by = "uort"\npackages = [{", ".join(tables)}]\n'

    def _source_options(self, sources: Sources, variables: dict[str, str]) -> list[str]:
        """Return uv's options. URLs go in `variables` instead, as they can hold passwords."""
        index = self._scratch / "index"
        index.mkdir(exist_ok=True)
        for name in {*self._own, *provenance.IN_REPOSITORY}:
            if self._own.get(name) or not sources.own_from_index:
                own_wheels.write_page(index / name / "index.html", self._own.get(name, ()))
        at_hand = [*self._kept]
        if sources.no_index:
            at_hand += [wheel for wheels in self._own.values() for wheel in wheels]
        own_wheels.write_page(page := self._scratch / "at-hand.html", at_hand)
        variables["UV_FIND_LINKS"] = ",".join([page.as_uri(), *sources.find_links])
        variables["UV_INDEX"] = " ".join([index.as_uri(), *sources.extra_index_urls])
        if sources.index_url:
            variables["UV_DEFAULT_INDEX"] = sources.index_url
        if sources.certificates:
            variables["SSL_CERT_FILE"] = sources.certificates
        return ["--no-index"] if sources.no_index else []

    def _choose(self, package: Mapping[str, Any], sources: Sources) -> Wheel:
        name = package["name"]
        offered = [
            Wheel(
                name,
                package.get("version", ""),
                entry.get("url") or str(self._scratch / entry["path"]),
                entry.get("hashes", {}).get("sha256"),
                entry.get("size"),
            )
            for entry in package.get("wheels", filter(None, [package.get("archive")]))
        ]
        suitable = [wheel for wheel in offered if self._target.rank(wheel.file) is not None]
        if not suitable:
            raise self._unavailable(name, sources)
        wheel = min(suitable, key=lambda wheel: self._target.rank(wheel.file) or 0)
        remote_links = any(local_path(link) is None for link in sources.find_links)
        trusted = local_path(wheel.location) or remote_links or sources.own_from_index
        if is_own(name) and not trusted:
            raise self._unavailable(name, sources)
        return wheel

    def _explain(self, output: str, sources: Sources) -> UortError:
        said = " ".join(output.partition("hint:")[0].split()).removeprefix("error: ")
        said = without_passwords(said)
        names = _unavailable_names(output)
        if not names:
            conflict = "No solution" in said
            fix = "ask for versions that agree" if conflict else "check the index and the network"
            return UortError(f"uv cannot resolve the wheels for {self._target}: {said}", fix)
        absent = next((name for name in names if self._own.get(name) == []), None)
        if absent:
            return self._unavailable(absent, sources)
        error = self._unavailable(names[0], sources)
        return UortError(f"{error.reason}. uv said: {said}", error.fix)

    def _unavailable(self, name: str, sources: Sources) -> UortError:
        reason = f"no wheel of {name} can be had for {self._target}"
        if not is_own(name):
            fix = (
                "pass the index where its maker serves it with --extra-index-url, or a folder "
                "that holds its wheel with --find-links, or leave out what needs it"
            )
            return UortError(reason, fix)
        if not sources.own_from_index:
            reason += ", as UORT's own wheels are not taken from an index without --uort-from-index"
        target = f"--platform {self._target.platform} --python-version {self._target.python}"
        fix = (
            "pass a folder that holds it with --find-links, or build it in a clone of UORT with "
            f"`nox -s wheelhouse -- {target}`"
        )
        return UortError(reason, fix)


def _unavailable_names(output: str) -> list[str]:
    """Return the distributions that uv says it could not find."""
    said = " ".join(output.partition("hint:")[0].split())
    return ["".join(groups) for groups in _UNAVAILABLE.findall(said)]
