"""Python imports a module of this name as it starts."""

from importlib import import_module

import_module("lithops_internals").preload_in_runner()
