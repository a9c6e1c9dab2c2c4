"""Imports a local job's task modules once, before Lithops forks the calls. Python runs this by its name."""

import contextlib
import gc
import os
import sys
from importlib import import_module

if "run_job" in sys.orig_argv and (_modules := os.environ.pop("SERVERLESS_SORT_MODULES", "")):
    # Programs that tasks start are none of our business.
    del os.environ["PYTHONSAFEPATH"]
    gc.disable()
    # An import that fails here fails again inside the call, from where the error reaches the coordinator.
    with contextlib.suppress(Exception):
        for _module in _modules.split():
            import_module(_module)
    gc.freeze()
    gc.enable()
