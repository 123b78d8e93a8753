"""On the `PYTHONPATH` of a `@seeded` call, so that each Python that it starts is observed too."""

import os
import sys
from contextlib import suppress

_RESOURCE_TRACKER = "-c from multiprocessing.resource_tracker import"
_here = os.path.dirname(__file__)
sys.path[:] = [directory for directory in sys.path if directory != _here]

# The kernel still observes another environment's Python. The resource tracker runs no user code.
if hasattr(sys, "set_lazy_imports") and _RESOURCE_TRACKER not in " ".join(sys.orig_argv):
    _mode = sys.get_lazy_imports()
    sys.set_lazy_imports("normal")  # an import hook cannot load its own modules on demand
    with suppress(ImportError, SyntaxError):
        from pytest_claims.compute.python_observer import observe_child

        observe_child()
    sys.set_lazy_imports(_mode)

# This module hides any other of its name.
_this = sys.modules.pop(__name__)
with suppress(ImportError):
    __import__(__name__)
sys.modules.setdefault(__name__, _this)
