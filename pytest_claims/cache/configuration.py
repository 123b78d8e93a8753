"""A project's pytest configuration, for the programs that use its cache without running pytest."""

import configparser
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_claims.cache import DEFAULT_FOLDER
from pytest_claims.cache.project import Project

# In pytest's order of preference, each with the sections that may hold its settings.
_FILES = {
    **{name: ["pytest"] for name in ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")},
    "pyproject.toml": ["tool.pytest.ini_options", "tool.pytest"],
    "tox.ini": ["pytest"],
    "setup.cfg": ["tool:pytest"],
}


class Configuration:
    def __init__(self, root: Path) -> None:
        self.root = root
        found = ((name, _settings(root / name)) for name in _FILES)
        self.file, self._settings = next(((n, s) for n, s in found if s is not None), ("", {}))

    @classmethod
    def nearest(cls, *folders: Path) -> Configuration:
        """That of the project around the first of the folders that is in one, else of the last."""
        for start in folders:
            for folder in (start, *start.parents):
                found = cls(folder)
                if found.file or any(
                    (folder / n).exists() for n in (DEFAULT_FOLDER, "claims.lock.json")
                ):
                    return found
        return cls(folders[-1])

    @property
    def project(self) -> Project:
        return Project(
            self.root, self.root / Path(self._option("cache") or DEFAULT_FOLDER).expanduser()
        )

    @property
    def threads(self) -> int:
        return int(self._option("threads") or 1)

    @property
    def by_kernel(self) -> bool:
        return self._option("observer") != "python"

    @property
    def search_path(self) -> list[str]:
        return [str((self.root / folder).resolve()) for folder in self.words("pythonpath")]

    @property
    def conftests(self) -> list[Path]:
        """Those that pytest imports before it collects."""
        tests = [path for each in self.words("testpaths") for path in sorted(self.root.glob(each))]
        folders = [
            f
            for path in tests or sorted(self.root.glob("test*"))
            for f in (*path.parents[::-1], path)
        ]
        inside = (f for f in dict.fromkeys([self.root, *folders]) if f.is_relative_to(self.root))
        return [folder / "conftest.py" for folder in inside if (folder / "conftest.py").is_file()]

    def get_setting_names(self) -> list[str]:
        return [*self._settings]

    def words(self, setting: str) -> list[str]:
        value = self._settings.get(setting, "")
        with suppress(ValueError):
            return [*map(str, value)] if isinstance(value, list) else shlex.split(str(value))
        return [str(value)]

    def _option(self, name: str) -> str:
        words = [part for word in self.words("addopts") for part in word.split("=", 1)]
        if f"--claims-{name}" in words[:-1]:
            return words[words.index(f"--claims-{name}") + 1]
        return str(self._settings.get(f"claims_{name}", ""))


def _settings(file: Path) -> dict[str, Any] | None:
    """None if the file is not pytest's. One that is damaged is for pytest to report."""
    with suppress(OSError, ValueError, configparser.Error):
        text = file.read_text("utf-8-sig")
        for section in _FILES[file.name]:
            with suppress(KeyError):
                if file.suffix != ".toml":
                    (parser := configparser.RawConfigParser(strict=False)).read_string(text)
                    return dict(parser[section])
                table = tomllib.loads(text)
                for key in section.split("."):
                    table = table[key]
                return table
        return {} if "pytest" in file.name else None
    return None
