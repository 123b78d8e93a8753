"""What a `@seeded` call returns in a rehearsal, if its result is missing."""

from typing import Any, NoReturn

from pytest_claims.errors import ClaimsError

MARK = "<not computed yet>"
_OPERATORS = (
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
)
_ABSORBED = (
    *(
        "getitem",
        "call",
        "neg",
        "pos",
        "abs",
        "round",
        "invert",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
    ),
    *(side + name for name in _OPERATORS for side in ("", "r")),
)


class NotComputed:
    """Whatever is worked out from it is itself. Code that has to know its value cannot go on."""

    __array_ufunc__ = None

    def _absorb(self, *arguments: object, **keywords: object) -> NotComputed:
        return self

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ClaimsError(
            f"{MARK} stands in for a @seeded result, which was kept from a rehearsal of the test: "
            "do not keep results in module-level variables, or mark the test with xdist_group"
        )

    def __getattr__(self, name: str) -> NotComputed:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __format__(self, specification: str = "") -> str:
        return MARK

    def __reduce__(self) -> Any:
        return str, (MARK,)

    __repr__ = __format__
    __hash__ = object.__hash__
    __bool__ = __iter__ = __len__ = __float__ = __int__ = __index__ = __array__ = _refuse


for _name in _ABSORBED:
    setattr(NotComputed, f"__{_name}__", NotComputed._absorb)
