"""The projects that `pytest-claims init` lays out."""

from pathlib import Path

from pytest_claims.errors import ClaimsError

_HERE = Path(__file__).parent


def lay_out(folder: Path, *, studies: bool) -> list[Path]:
    """Write a project, unless that would overwrite any file; returns the files."""
    files = _studies() if studies else _under(_HERE / "small", ".")
    if taken := [
        name for name in files if (folder / name).exists() or (folder / name).is_symlink()
    ]:
        raise ClaimsError(
            f"{folder / taken[0]} exists, so nothing was written: choose another folder"
        )
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(source.read_bytes())
    return [folder / name for name in files]


def _studies() -> dict[Path, Path]:
    # A wheel carries the studies here; in a checkout they stand beside the package.
    top = _HERE / "studies" if (_HERE / "studies" / "models").exists() else _HERE.parents[1]
    return _under(top, "models", "claims", "conftest.py") | _under(_HERE / "small", "pytest.ini")


def _under(top: Path, *names: str) -> dict[Path, Path]:
    paths = (path for name in names for path in (top / name, *sorted((top / name).rglob("*"))))
    return {p.relative_to(top): p for p in paths if p.is_file() and "__pycache__" not in p.parts}
