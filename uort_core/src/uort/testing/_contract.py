"""The contract suite. The pack's code runs in child processes, so a crash is only a failure."""

import importlib.metadata
import unittest
from typing import Any, ClassVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from uort._errors import UortError
from uort._packs import runtimes
from uort._packs.distributions import ENTRY_POINT_GROUP
from uort._worker.process import Worker

_TIME_LIMIT = 300


class PackContract(unittest.TestCase):
    """Tests what the core relies on in a pack.

    Subclass it and set `pack`. Both pytest and unittest run the subclass.
    """

    pack: ClassVar[str]
    """The pack's name in the `uort.packs` entry-point group. It must be installed."""
    must_run: ClassVar[bool] = False
    """Whether a provider that is not available here fails the suite, rather than being skipped."""

    _entry: ClassVar[Any]

    @classmethod
    def setUpClass(cls) -> None:
        """Find the pack's entry point, and fail if it is not installed."""
        if cls is PackContract:
            raise unittest.SkipTest("only a subclass names a pack")
        entries = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
        if cls.pack not in entries.names:
            known = ", ".join(sorted(entries.names)) or "none"
            raise AssertionError(f"no installed pack is named {cls.pack!r}; installed: {known}")
        cls._entry = entries[cls.pack]

    def test_it_is_cheap_to_discover(self) -> None:
        """Loading the pack prints nothing, and imports no runtime or framework."""
        self._check("discovery")

    def test_its_record_is_sound(self) -> None:
        """The pack's names and ranks are valid, and its libraries are whole."""
        self._check("record")

    def test_it_explains_itself(self) -> None:
        """Whatever the pack reports as not working has a reason and a fix."""
        self._check("explanations")

    def test_it_sets_up_sessions(self) -> None:
        """Its default, cached and tuning set-ups are ones that the runtime accepts."""
        self._check_on_hardware("setups")

    def test_it_computes_a_convolution(self) -> None:
        """Each available provider answers a test convolution rightly."""
        self._check_on_hardware("convolution")

    def test_it_is_additive(self) -> None:
        """The pack overwrites no file of `onnxruntime` or of any other package."""
        ours = self._entry.dist
        required = {canonicalize_name(Requirement(line).name) for line in ours.requires or ()}
        problems = [] if "uort-core" in required else ["it does not depend on uort-core"]
        files = _files(ours)
        problems += [f"it installs {f}" for f in sorted(files) if f.startswith("onnxruntime/")]
        for other in importlib.metadata.distributions():
            name = canonicalize_name(other.name)
            if name == canonicalize_name(ours.name):
                continue
            theirs = _files(other)
            problems += [f"{name} has its file {file} too" for file in sorted(files & theirs)]
            if name in required - {"onnxruntime"} and "onnxruntime/__init__.py" in theirs:
                problems.append(f"it depends on {name}, which overwrites onnxruntime")
        self._report(problems)

    def _check(self, subject: str) -> None:
        self._report(self._ask(subject))

    def _check_on_hardware(self, subject: str) -> None:
        providers = self._ask("availability")
        for name, runtime, obstacle in providers:
            if obstacle is None:
                self._report(self._ask(subject, name, runtime=runtime))
        if obstacles := [f"{name}: {obstacle}" for name, _, obstacle in providers if obstacle]:
            if self.must_run:
                self._report(obstacles)
            if len(obstacles) == len(providers):
                self.skipTest("; ".join(obstacles))

    def _ask(self, method: str, *arguments: str, runtime: str | None = None) -> Any:
        variables = {runtimes.VARIABLE: runtime} if runtime else {}
        try:
            with Worker("uort.testing._subject:Subject", env=variables, quiet=True) as worker:
                entry = self._entry.name, self._entry.value
                return worker.call(method, entry, *arguments, timeout=_TIME_LIMIT)
        except UortError as error:
            raise self.failureException(error.reason) from None

    def _report(self, problems: list[str]) -> None:
        if problems:
            self.fail("\n".join(problems))


def _files(distribution: Any) -> set[str]:
    listed = (
        line.partition(",")[0] for line in (distribution.read_text("RECORD") or "").split("\n")
    )
    return {name for name in listed if name and not name.endswith(".pyc")}
