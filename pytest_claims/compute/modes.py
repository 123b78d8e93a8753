"""The global settings by which a caller changes what torch computes, or what Python imports."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

Modes = dict[str, Any]
"""Those that differ from the default, so that it does not matter whether torch is imported."""

# Each has a getter `_get_NAME` and a setter `_set_NAME` in `torch._C`.
_FLAGS = {
    "cudnn_enabled": True,
    "cudnn_benchmark": False,
    "cudnn_deterministic": False,
    "mkldnn_enabled": True,
    "mkldnn_deterministic": False,
    "onednn_allow_tf32": False,
    "deterministic_fill_uninitialized_memory": True,
    "cublas_allow_fp16_reduced_precision_reduction": (True, True),
    "cublas_allow_bf16_reduced_precision_reduction": (True, True),
    "cublas_allow_fp16_accumulation": False,
    "cpu_allow_fp16_reduced_precision_reduction": False,
    "math_sdp_allow_fp16_bf16_reduction": False,
    "math_sdp_enabled": True,
    "flash_sdp_enabled": True,
    "mem_efficient_sdp_enabled": True,
    "cudnn_sdp_enabled": True,
}
_SDP_SETTERS = {
    f"{n}_sdp_enabled": f"sdp_use_{n}" for n in ("math", "flash", "mem_efficient", "cudnn")
}
# The TF32 settings of every backend, in the new and the old style, with their defaults.
_PRECISIONS = {
    **dict.fromkeys(["generic.all", "cuda.all", "cuda.matmul"], "none"),
    **dict.fromkeys(["cuda.conv", "cuda.rnn"], "tf32"),
    **dict.fromkeys(["mkldnn.all", "mkldnn.conv", "mkldnn.rnn", "mkldnn.matmul"], "none"),
}
_LEGACY_PRECISIONS = {"float32_matmul_precision": "highest", "cudnn_allow_tf32": True}
_AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")
_DEFAULTS: Modes = {
    "lazy_imports": "normal",
    "dtype": "float32",
    "device": "cpu",
    "gradients": True,
    "inference": False,
    "deterministic": (False, False),
    "flush_denormal": False,
    "fp32_precision": _PRECISIONS | _LEGACY_PRECISIONS,
    **_FLAGS,
}

_entered: list[Any] = []


def current() -> Modes:
    """Return this process's modes."""
    modes: Modes = {"lazy_imports": sys.get_lazy_imports()}
    torch: Any = sys.modules.get("torch")
    if hasattr(torch, "backends"):
        modes |= {name: get_flag() for name, get_flag in _find_getters(torch).items()}
        modes |= {
            "dtype": _format_dtype(torch.get_default_dtype()),
            "device": str(torch.get_default_device()),
            "deterministic": (
                torch.are_deterministic_algorithms_enabled(),
                torch.is_deterministic_algorithms_warn_only_enabled(),
            ),
            "flush_denormal": not sys.float_info.min / 2,
        }
        for device in filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES):
            modes[f"autocast {device}"] = _format_dtype(torch.get_autocast_dtype(device))
    return {name: mode for name, mode in modes.items() if mode != _DEFAULTS.get(name)}


def change(old: Modes, new: Modes) -> None:
    """Set, for good, the modes in which `new` differs from `old`."""
    for name in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        mode: Any = new.get(name, _DEFAULTS.get(name))
        if name == "lazy_imports":
            sys.set_lazy_imports(mode)
        else:
            _set_torch_mode(name, mode)


@cache
def _find_getters(torch: Any) -> dict[str, Callable[[], object]]:
    """Return the functions that read the modes which need no conversion, by name."""
    getters = {name: getattr(torch._C, f"_get_{name}") for name in _FLAGS}
    return {
        # A flag is None in a build without its backend.
        **{name: get_flag for name, get_flag in getters.items() if get_flag() is not None},
        "fp32_precision": partial(_get_precisions, torch),
        "gradients": torch.is_grad_enabled,
        "inference": torch.is_inference_mode_enabled,
    }


def _get_precisions(torch: Any) -> dict[str, object]:
    """An old-style flag is left out if it contradicts the new ones, since torch then hides it."""
    precisions = {
        name: torch._C._get_fp32_precision_getter(*name.split(".")) for name in _PRECISIONS
    }
    for name in _LEGACY_PRECISIONS:
        with suppress(RuntimeError):
            precisions[name] = getattr(torch._C, f"_get_{name}")()
    return precisions


def _set_precisions(torch: Any, precisions: dict[str, object]) -> None:
    """Set only those that differ, and each after those from which it can inherit its value."""
    for name in (*_LEGACY_PRECISIONS, *_PRECISIONS):
        if name not in precisions or _get_precisions(torch).get(name) == precisions[name]:
            continue
        if name in _LEGACY_PRECISIONS:
            getattr(torch._C, f"_set_{name}")(precisions[name])
        else:
            torch._C._set_fp32_precision_setter(*name.split("."), precisions[name])


def _set_torch_mode(name: str, mode: Any) -> None:
    import torch

    match name.split():
        case ["dtype"]:
            torch.set_default_dtype(getattr(torch, mode))
        case ["device"]:
            torch.set_default_device(None if mode == "cpu" else mode)
        case ["gradients"]:
            torch.set_grad_enabled(mode)
        case ["inference"]:
            _entered.append(torch.inference_mode(mode))
            _entered[-1].__enter__()
        case ["deterministic"]:
            torch.use_deterministic_algorithms(mode[0], warn_only=mode[1])
        case ["flush_denormal"]:
            torch.set_flush_denormal(mode)
        case ["fp32_precision"]:
            _set_precisions(torch, mode)
        case ["autocast", device]:
            torch.set_autocast_enabled(device, bool(mode))
            if mode:
                torch.set_autocast_dtype(device, getattr(torch, mode))
                torch.set_autocast_cache_enabled(False)  # no block ends to clear it
        case _:
            set_flag = getattr(torch._C, f"_set_{_SDP_SETTERS.get(name, name)}")
            set_flag(*mode) if isinstance(mode, tuple) else set_flag(mode)


def _format_dtype(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")
