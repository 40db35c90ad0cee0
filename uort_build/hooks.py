"""The hooks that installers and `build` call (PEP 517 and PEP 660)."""

from collections.abc import Mapping
from pathlib import Path

from packaging.tags import parse_tag

from uort_build import archives, editable, payload
from uort_build.donor import Target
from uort_build.project import Project

Settings = Mapping[str, str] | None


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    """Refuse a target that has no donor. Otherwise ask for pip, which downloads it."""
    _wheel_tags(Project(Path.cwd()), config_settings)
    return ["pip>=23.2"]


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    """Write the metadata, so that resolving dependencies downloads no donor."""
    project = Project(Path.cwd())
    folder = Path(metadata_directory, f"{project.stem}.dist-info")
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in project.dist_info().items():
        (folder / name).write_bytes(data)
    return folder.name


get_requires_for_build_editable = get_requires_for_build_wheel
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build the wheel, with its donor's tags."""
    project = Project(Path.cwd())
    wheel_tags = _wheel_tags(project, config_settings)
    taken = payload.gather(project, wheel_tags)
    files = {f"{project.package}/{n}": file.read_bytes() for n, file in project.modules().items()}
    files |= taken.generated
    return _write(Path(wheel_directory), project, wheel_tags, taken, files, taken.copies)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build a wheel that points at `src`, and holds only the files meant for another pack."""
    project = Project(Path.cwd())
    wheel_tags = _wheel_tags(project, config_settings)
    taken = payload.gather(project, wheel_tags)
    editable.unpack(project, taken)
    files = {f"{project.package}.pth": f"{project.root / 'src'}\n".encode()}
    copies = {n: m for n, m in taken.copies.items() if not n.startswith(f"{project.package}/")}
    return _write(Path(wheel_directory), project, wheel_tags, taken, files, copies)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """Build an sdist that needs nothing else from the repository: it includes this backend."""
    project = Project(Path.cwd())
    paths = {name: project.root / name for name in ("pyproject.toml", "README.md", "backend.py")}
    paths |= project.licences()
    paths |= {f"src/{project.package}/{name}": file for name, file in project.modules().items()}
    paths |= {f"uort_build/{file.name}": file for file in Path(__file__).parent.glob("*.py")}
    files = {name: file.read_bytes() for name, file in paths.items()}
    files["PKG-INFO"] = bytes(project.metadata.as_rfc822())
    sdist = Path(sdist_directory, f"{project.stem}.tar.gz")
    archives.write_sdist(sdist, {f"{project.stem}/{name}": data for name, data in files.items()})
    return sdist.name


def _wheel_tags(project: Project, settings: Settings) -> str:
    settings = settings or {}
    return project.wheel_tags(Target(settings.get("platform"), settings.get("python-version")))


def _write(
    folder: Path,
    project: Project,
    wheel_tags: str,
    taken: payload.Payload,
    files: dict[str, bytes],
    copies: dict[str, str],
) -> str:
    lines = ["Wheel-Version: 1.0", "Generator: uort_build", "Root-Is-Purelib: false"]
    lines += sorted(f"Tag: {tag}" for tag in parse_tag(wheel_tags))
    info = project.dist_info() | {"WHEEL": "\n".join([*lines, ""]).encode()}
    info |= {f"licenses/{name}": text for name, text in taken.licences.items()}
    dist_info = f"{project.stem}.dist-info"
    files = files | {f"{dist_info}/{name}": data for name, data in info.items()}
    wheel = folder / f"{project.stem}-{wheel_tags}.whl"
    archives.write_wheel(wheel, f"{dist_info}/RECORD", files, taken.donor, copies)
    return wheel.name
