"""Build UORT's sdists and wheels from a checkout. `nox -s build` runs this."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uort_build import repository
from uort_build.donor import Target
from uort_build.errors import BuildError
from uort_build.project import Project


def main(argv: Sequence[str] | None = None) -> None:
    """Build what the command line asks for."""
    arguments = _parser().parse_args(argv)
    pythons = [arguments.python_version]
    if arguments.platform and not arguments.python_version:
        pythons = list(repository.PYTHONS)
    targets = [Target(arguments.platform, python) for python in pythons]
    for name, target in _plan(arguments.distributions, targets):
        print(f"Building {name} for {target}", flush=True)
        _build(name, target, arguments.outdir)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="nox -s build --")
    parser.add_argument(
        "distributions", nargs="*", help="what to build, with what it needs (default: everything)"
    )
    parser.add_argument(
        "--platform", help="the target, such as win_amd64 or linux_aarch64 (default: this machine)"
    )
    parser.add_argument(
        "--python-version",
        help="the target's Python, such as 3.12 (default: this one; with --platform, every one)",
    )
    parser.add_argument(
        "--outdir",
        type=Path,
        default=repository.ROOT / "dist",
        help="where to put them (default: dist)",
    )
    return parser


def _plan(requirements: Sequence[str], targets: Sequence[Target]) -> list[tuple[str, Target]]:
    """Return each wheel to build, once however many of the targets it suits."""
    for name in map(repository.name_in, requirements):
        if name not in repository.names():
            raise BuildError(f"There is no {name}. Choose from {', '.join(repository.names())}.")
        if not any(repository.supports(name, target) for target in targets):
            Project(repository.folder(name)).wheel_tags(targets[0])
    plan: dict[tuple[str, str | None], Target] = {}
    for target in targets:
        for name in repository.needed(requirements or repository.names(), target):
            project = Project(repository.folder(name))
            tags = project.donor.tags_for(target) if project.has_donor else None
            plan.setdefault((name, tags), target)
    return [(name, target) for (name, _), target in plan.items()]


def _build(name: str, target: Target, outdir: Path) -> None:
    """Build the sdist and then the wheel from it, which shows that the sdist is complete."""
    command = [sys.executable, "-m", "build", "-qq", "--installer=uv", f"--outdir={outdir}"]
    command += [f"--config-setting={setting}" for setting in repository.settings(name, target)]
    if subprocess.run([*command, repository.folder(name)], check=False).returncode:
        raise BuildError(f"Building {name} failed, for the reason above.")


if __name__ == "__main__":
    main()
