"""The build hooks (PEP 517 and PEP 660) of the packs, and of `uort-all`, which has no files."""

from pathlib import Path
from zipfile import ZipFile

from uort_build import editable, payload, sdists
from uort_build.donor import PIP, Settings, Target
from uort_build.from_core import wheel_writer
from uort_build.project import Project


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    """Refuse a target that has no donor. Otherwise ask for pip, which downloads it."""
    project = Project(Path.cwd())
    project.wheel_tags(Target.of(config_settings))
    return [PIP] if project.has_donor else []


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    """Write the metadata, so that resolving dependencies downloads no donor."""
    project = Project(Path.cwd())
    for name, data in project.dist_info().items():
        file = Path(metadata_directory, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    return f"{project.stem}.dist-info"


get_requires_for_build_editable = get_requires_for_build_wheel
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build the wheel, with its donor's tags."""
    return _build(Path(wheel_directory), config_settings, in_place=False)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build a wheel that points at `src`, and holds only the files meant for another pack."""
    return _build(Path(wheel_directory), config_settings, in_place=True)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """Build an sdist."""
    project = Project(Path.cwd())
    paths = {name: project.root / name for name in ("pyproject.toml", "README.md", "backend.py")}
    paths |= project.licences()
    paths |= {f"src/{project.package}/{name}": file for name, file in project.modules().items()}
    files = {name: file.read_bytes() for name, file in paths.items()}
    files["PKG-INFO"] = bytes(project.metadata.as_rfc822())
    return sdists.write(Path(sdist_directory), project.stem, files).name


def _build(folder: Path, settings: Settings, *, in_place: bool) -> str:
    project = Project(Path.cwd())
    tags = project.wheel_tags(Target.of(settings))
    files: dict[str, wheel_writer.Content] = {**project.dist_info()}
    if not project.has_donor:
        return wheel_writer.write(folder, project.stem, tags, files).name

    with ZipFile(project.donor.fetch(tags)) as donor:
        taken = payload.gather(project, donor, tags)
        for name, text in taken.licences.items():
            files[f"{project.stem}.dist-info/licenses/{name}"] = text
        if in_place:
            editable.unpack(project, taken, donor)
            files[f"{project.package}.pth"] = f"{project.root / 'src'}\n".encode()
        else:
            files |= taken.generated
            for name, file in project.modules().items():
                files[f"{project.package}/{name}"] = file.read_bytes()
        for path, member in taken.copies.items():
            if not (in_place and path.startswith(f"{project.package}/")):
                files[path] = wheel_writer.ZipMember(donor, member)
        return wheel_writer.write(folder, project.stem, tags, files).name
