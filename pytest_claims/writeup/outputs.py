"""The files that the commands write: their names, and how they are saved."""

import hashlib
import re
from pathlib import Path

from pytest_claims.errors import ClaimsError
from pytest_claims.files import replacing


def save(path: Path, content: bytes) -> None:
    try:
        if path.is_file() and path.read_bytes() == content:
            return  # so that make and latexmk see nothing new
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as file:
            file.write(content)
    except OSError as error:
        raise ClaimsError(f"{path} could not be written: {error.strerror}") from None


def slug(name: str) -> str:
    """A name for a file or an anchor, which differs between names on any file system."""
    plain = re.sub(r"[^a-z0-9.-]+", "-", name.lower())[:80].strip(".-")
    return plain if plain == name else f"{plain}_{digest(name.encode())[:8]}"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
