"""Which environment variables can bear on a result."""

import re
from collections.abc import Iterable, Mapping, Sequence

from pytest_claims.cache.digests import combined

Changes = Mapping[str, str | None]
"""Variables that were set, or with None removed."""

THREADS = ("MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# Native code and the interpreter read these, which no Python hook observes.
_NUMERICAL = re.compile(
    r"(ATEN|BLIS|CUBLAS|CUBLASLT|CUDNN|DNNL|JAX|MKL|NPY|NUMBA|ONEDNN|OPENBLAS|PYTORCH|TORCH|XLA)_.*"
    r"|TF_(CUDNN|DETERMINISTIC|DISABLE|ENABLE|NUM|USE|XLA)_.*"
    r"|NVIDIA_TF32_OVERRIDE|PYTHONOPTIMIZE|PYTHONUTF8|PYTHON_LAZY_IMPORTS|TZ"
)
_NEVER_DEPENDENCIES = {
    *("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_ARRAY_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID"),
    *("LSB_JOBID", "HOST", "HOSTNAME", "SLURMD_NODENAME", "USER", "USERNAME", "LOGNAME", "HOME"),
    *("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "WANDB_API_KEY", "MLFLOW_TRACKING_TOKEN", "GH_TOKEN"),
    *("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "GITHUB_TOKEN"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    # The plugin sets these for a call, or tracks the files and modules that they lead to.
    *("PATH", "PYTHONPATH", "PWD", "TMPDIR", "PYTHONHASHSEED", "CUDA_VISIBLE_DEVICES", *THREADS),
}
_CREDENTIAL = re.compile(
    r".*(API_?KEY|ACCESS_KEY(_ID)?|SECRET(_KEY)?|PASSWORD|CREDENTIALS?)"
    r"|(.*_)?(HF|HUB|GH|API|AUTH|ACCESS|SESSION)_TOKEN"
)
_IGNORED_IN_LIBRARIES = re.compile(
    # The terminal
    r"(COLOR)?TERM.*|COLUMNS|LINES|(NO|FORCE|PY)_COLORS?|CLICOLOR.*|LS_COLORS|TTY_.*"
    r"|(WAYLAND_)?DISPLAY|TMUX.*|STY|WINDOWID|(SSH|DBUS|VSCODE|PYCHARM|JPY|JUPYTER|TQDM)_.*"
    r"|MPLBACKEND|(GIT_)?PAGER|EDITOR|SHELL|SHLVL|PS\d|_|OLDPWD|LANG(UAGE)?|LC_.*|.*_LOG_LEVEL"
    # The machine
    r"|(LD_LIBRARY_|MAN)PATH|TE?MP(DIR)?|(XDG|CONDA|PYENV|UV|PIP|KMP)_.*|VIRTUAL_ENV.*"
    r"|(?i:(https?|all|no)_proxy)|.*_CA_BUNDLE|SSL_CERT_.*|TORCHINDUCTOR_CACHE_DIR|MALLOC_.*"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE)"
    r"|.*_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|GPU_DEVICE_ORDINAL"
    # The scheduler
    r"|(SLURMD?|SBATCH|SRUN|PBS|LSB|LSF|SGE|DASK|KUBERNETES)_.*|ENVIRONMENT"
    # The CI job
    r"|CI|(CI|GITHUB|GITLAB|RUNNER|ACTIONS|BUILDKITE|CIRCLE|JENKINS|TRAVIS)_.*"
    r"|BUILD_(ID|NUMBER|URL)|(PYTEST|TOX|COVERAGE|COV_CORE)_.*"
)
_UPPER_CASE_WORD = re.compile(r"\b[A-Z][A-Z0-9_]+\b")
_EXPANSION = re.compile(r"(?:\$\{?|env:)([A-Za-z_]\w*)")


def is_never_dependency(name: str) -> bool:
    """Return whether the variable `name` is exempt even if the project's own code reads it."""
    return name in _NEVER_DEPENDENCIES


def is_circumstantial(name: str) -> bool:
    """Return whether the variable `name` is exempt if only libraries read it."""
    return (
        name in _NEVER_DEPENDENCIES
        or is_credential(name)
        or bool(_IGNORED_IN_LIBRARIES.fullmatch(name))
    )


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(name)) or name == "GITHUB_TOKEN"


def is_numerical(name: str) -> bool:
    """Whether a variable steers a numerical library."""
    return bool(_NUMERICAL.fullmatch(name)) and not is_circumstantial(name)


def named_in(text: str) -> set[str]:
    """The words of a text that may be the names of variables."""
    return {*_UPPER_CASE_WORD.findall(text), *find_expansions(text)}


def find_expansions(text: str) -> set[str]:
    """Return the variables that `text` expands, as `$NAME`, `${NAME}` or `env:NAME`."""
    return set(_EXPANSION.findall(text))


def hash_variables(
    names: Iterable[str], project_names: Iterable[str], layers: Sequence[Changes]
) -> dict[str, str]:
    """Return a digest of each variable that is set and is a dependency.

    `names` were read by libraries or appear in a text, and one that ends in `_` is a prefix too.
    `project_names` were read by the project's own code, so no pattern exempts them. Each of the
    `layers` was in force for a part of the call.
    """
    requested, required = set(names), set(project_names) - _NEVER_DEPENDENCIES
    prefixes = tuple(name for name in requested if name.endswith("_") and name.strip("_"))
    return {
        name: combined(repr(layer.get(name, 0)) for layer in layers)
        for name in sorted({name for layer in layers for name in layer})
        if name in required
        or (
            (name in requested or name.startswith(prefixes) or _NUMERICAL.fullmatch(name))
            and not is_circumstantial(name)
        )
    }


def without_presets(layers: Sequence[Changes], presets: Mapping[str, str]) -> list[Changes]:
    """As if the caller had not imported the libraries that set these variables, given by digest."""
    held = [{name: layer[name] for name in presets.keys() & layer.keys()} for layer in layers]
    same = {
        name
        for name, digest in presets.items()
        if all(combined([each[name] or ""]) == digest for each in held if name in each)
    }
    return [{n: value for n, value in layer.items() if n not in same} for layer in layers]


def difference(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}
