"""Whether a pickle holds only data, and so can be loaded without running anyone's code.

It is loaded with stand-ins for the few constructors that are allowed, which check their arguments.
"""

import pickle
import re
from typing import IO, Any

_HARMLESS = {
    *(("pathlib", name) for name in ("Path", "PosixPath", "PurePosixPath")),
    *(("builtins", name) for name in ("complex", "frozendict", "range", "slice", "str")),
    ("collections", "OrderedDict"),
}


class NotPlain(Exception):
    """Holds the name of what is not plain data."""


class _NumberType:
    """For `numpy.dtype`. An array of objects could be made to point anywhere."""

    def __init__(self, code: object, *flags: object) -> None:
        if not (isinstance(code, str) and re.fullmatch(r"[biufcSU]\d+", code)):
            raise NotPlain("an array that is not of numbers or text")

    def __setstate__(self, state: Any) -> None:
        if len(state) != 8 or state[2:5] != (None, None, None) or state[7] not in (0, 8):
            raise NotPlain("an array with fields")


class _Numbers:
    """For NumPy's makers of arrays and scalars."""

    def __init__(self, *arguments: object) -> None:
        is_empty = arguments[:1] == ("ndarray",) and arguments[2:] == (b"b",)
        if not (is_empty or sum(isinstance(each, _NumberType) for each in arguments[:2]) == 1):
            raise NotPlain("an array of an unknown type")

    def __setstate__(self, state: Any) -> None:
        if not isinstance(state[2], _NumberType):
            raise NotPlain("an array of an unknown type")


class _Checker(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _HARMLESS:
            return super().find_class(module, name)
        if (module, name) in (("numpy", "dtype"), ("numpy", "ndarray")):
            return _NumberType if name == "dtype" else name
        is_numpy = re.fullmatch(r"numpy\._?core\.(multiarray|numeric)", module)
        if is_numpy and name in ("_frombuffer", "_reconstruct", "scalar"):
            return lambda *arguments: _Numbers(*arguments)
        raise NotPlain(
            f"{module}.{name}".replace(
                "pytest_claims.cache.pickling.find", "an object of your own class"
            )
        )

    def persistent_load(self, anchored: Any) -> str:
        if (anchored[0].__module__, anchored[0].__name__) not in _HARMLESS:
            raise NotPlain("a path of an unknown kind")
        return ""


def check_plain(file: IO[bytes]) -> None:
    try:
        _Checker(file).load()
    except NotPlain:
        raise
    except Exception as error:
        raise NotPlain(f"a pickle that does not load ({type(error).__name__})") from None
