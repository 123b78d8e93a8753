"""Describes the proxies that `lazy import` and `lazy from` bind, without resolving them."""

import gc
import sys
from types import LazyImportType, ModuleType
from typing import Any, NamedTuple

from pytest_claims.cache.modules import namespace_of

UNRESOLVED = sentinel("UNRESOLVED")


class LazyImport(NamedTuple):
    """What a proxy stands for. It is unpickled as a new proxy."""

    module: str
    attribute: str | None
    """None for `lazy import a.b`, which binds the top-level package."""

    @classmethod
    def from_proxy(cls, proxy: object) -> LazyImport:
        dotted_name = repr(proxy).split("'")[1]
        if type(gc.get_referents(proxy)[0]) is not LazyImportType:
            return cls(dotted_name, None)
        module, _, attribute = dotted_name.rpartition(".")
        return cls(module, attribute)

    def get_loaded_target(self, visited: tuple[LazyImport, ...] = ()) -> Any:
        """Return what resolving the proxy would give, or `UNRESOLVED` if that would run code."""
        if not isinstance(module := sys.modules.get(self.module), ModuleType):
            return UNRESOLVED
        if self.attribute is None:
            return sys.modules.get(self.module.partition(".")[0], UNRESOLVED)
        target = namespace_of(module).get(self.attribute, UNRESOLVED)
        if type(target) is LazyImportType and self not in visited:
            return LazyImport.from_proxy(target).get_loaded_target((*visited, self))
        if target is UNRESOLVED or type(target) is LazyImportType:
            return sys.modules.get(f"{self.module}.{self.attribute}", UNRESOLVED)
        return target

    def resolves_to(self, value: object) -> bool:
        """Whether resolving the proxy now would give `value`."""
        target = self.get_loaded_target()
        if target is UNRESOLVED and self.attribute and self.module in sys.modules:
            target = getattr(sys.modules[self.module], self.attribute, target)  # by `__getattr__`
        return target is value

    def __reduce__(self) -> Any:
        return _create_proxy, tuple(self)


def _create_proxy(module: str, attribute: str | None) -> object:
    if attribute and hasattr(loaded := sys.modules.get(module), attribute):
        return getattr(loaded, attribute)  # unlike the statement, this access is observed
    namespace: dict[str, object] = {"__name__": __name__}
    exec(
        f"lazy from {module} import {attribute}" if attribute else f"lazy import {module}",
        namespace,
    )
    return namespace[attribute or module.partition(".")[0]]
