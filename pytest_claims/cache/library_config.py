"""The global options of NumPy, pandas, scikit-learn and JAX that differ from their defaults.

They are sent to a call like patches: each is applied once its library is imported there, and counts
only if the call loads that library. No library is imported here.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pytest_claims.errors import ClaimsError

_NUMPY_ERRSTATE = {
    "divide": "warn",
    "over": "warn",
    "under": "ignore",
    "invalid": "warn",
    "call": None,
}
# JAX keeps no defaults. These stand in if it was imported before `capture_jax_defaults` could run.
_JAX_DEFAULTS = {
    "jax_enable_x64": False,
    "jax_default_matmul_precision": None,
    "jax_default_prng_impl": "threefry2x32",
    "jax_threefry_partitionable": True,
    "jax_numpy_rank_promotion": "allow",
    "jax_numpy_dtype_promotion": "standard",
    "jax_random_seed_offset": 0,
    "jax_disable_jit": False,
    "jax_debug_nans": False,
    "jax_debug_infs": False,
}

_jax_defaults: dict[str, Any] = {}


class Option(NamedTuple):
    module: str
    group: str
    key: str
    value: Any

    @property
    def name(self) -> str:
        return f"{self.module}.{self.group}[{self.key!r}]"

    def apply(self) -> None:
        """Set the option in this process, which has imported its library."""
        group = _GROUPS[self.module, self.group]
        with warnings.catch_warnings(action="ignore"):  # the caller has seen any deprecation
            group.set_value(sys.modules[self.module], self.key, self.value)

    def reset(self) -> None:
        """Set the option to its default."""
        group = _GROUPS[self.module, self.group]
        self._replace(value=group.get_defaults(sys.modules[self.module])[self.key]).apply()


class _Group(NamedTuple):
    """The accessors of a set of options. Each takes the library's top-level module."""

    get_values: Callable[[Any], Mapping[str, Any]]
    get_defaults: Callable[[Any], Mapping[str, Any]]
    set_value: Callable[[Any, str, Any], object]


def get_changed_options() -> list[Option]:
    """Return the options of the imported libraries that do not have their default values."""
    options = []
    for (name, group_name), group in _GROUPS.items():
        if (module := sys.modules.get(name)) and not getattr(module.__spec__, "_initializing", 0):
            try:
                current, defaults = group.get_values(module), group.get_defaults(module)
            except (AttributeError, KeyError) as error:
                if not getattr(module, "__path__", None):  # a stub that has the library's name
                    continue
                raise ClaimsError(
                    f"the options of {name} cannot be read ({error!r}), and so cannot be sent to a "
                    f"@seeded call: install the latest release of {name}"
                ) from None
            if current != defaults:
                changed = (key for key in current if current[key] != defaults.get(key))
                options += [Option(name, group_name, key, current[key]) for key in changed]
    return options


def restore_options(options: Iterable[Option]) -> None:
    """Undo all changes since `get_changed_options` returned `options`."""
    for option in get_changed_options():
        option.reset()
    for option in options:
        option.apply()


def capture_jax_defaults() -> None:
    """Record JAX's options as their defaults. Call this right after its import."""
    if config := getattr(sys.modules["jax"], "config", None):
        _jax_defaults.update(config.values)


def _get_default_print_options() -> dict[str, Any]:
    defaults = sys.modules["numpy._core.printoptions"].default_format_options_dict
    return {**defaults, "legacy": False}


def _get_jax_defaults(jax: Any) -> dict[str, Any]:
    if len(_jax_defaults) < len(jax.config.meta):  # submodules register further options
        _jax_defaults.update(jax.config.values | (_jax_defaults or _JAX_DEFAULTS))
    return _jax_defaults


def _set_jax_option(jax: Any, key: str, value: object) -> None:
    if jax.config.values.get(key, value) != value:  # some may be set only before the first array
        jax.config.update(key, value)


class _PandasOptions:
    """Flattens the nested options of pandas, again only when they have changed."""

    def __init__(self) -> None:
        self._nested: object = None
        self._values: dict[str, Any] = {}
        self._defaults: dict[str, Any] = {}

    def get_values(self, pandas: Any) -> dict[str, Any]:
        config = pandas._config.config
        if config._global_config != self._nested:
            self._nested = _copy_nested(config._global_config)
            registered = config._registered_options
            self._defaults = {key: option.defval for key, option in registered.items()}
            roots = {key: config._get_root(key) for key in registered}
            self._values = {key: parent[name] for key, (parent, name) in roots.items()}
        return self._values

    def get_defaults(self, pandas: Any) -> dict[str, Any]:
        return self._defaults


def _copy_nested(value: object) -> object:
    return {k: _copy_nested(v) for k, v in value.items()} if type(value) is dict else value


_pandas_options = _PandasOptions()
_GROUPS = {
    ("numpy", "errstate"): _Group(
        lambda numpy: numpy.geterr() | {"call": numpy.geterrcall()},
        lambda numpy: _NUMPY_ERRSTATE,
        lambda numpy, key, value: (
            numpy.seterrcall(value) if key == "call" else numpy.seterr(**{key: value})
        ),
    ),
    ("numpy", "printoptions"): _Group(
        lambda numpy: numpy.get_printoptions(),
        lambda numpy: _get_default_print_options(),
        lambda numpy, key, value: numpy.set_printoptions(**numpy.get_printoptions() | {key: value}),
    ),
    ("pandas", "options"): _Group(
        _pandas_options.get_values,
        _pandas_options.get_defaults,
        lambda pandas, key, value: pandas.set_option(key, value),
    ),
    ("sklearn", "config"): _Group(
        lambda sklearn: sklearn.get_config(),
        lambda sklearn: sklearn._config._global_config,
        lambda sklearn, key, value: sklearn.set_config(**{key: value}),
    ),
    ("jax", "config"): _Group(lambda jax: jax.config.values, _get_jax_defaults, _set_jax_option),
}
