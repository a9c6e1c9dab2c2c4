"""Lazy map and reduce over Python objects, on the sort's scheduler and shuffle.

`api` builds a `graph` of `sources` and steps. An action is one job (`running`), in which each partition's
source and steps are one task. Between stages, `exchange` moves pickled blocks through the shuffle.
"""

from .api import Dataset as Dataset
from .running import FunctionFailed as FunctionFailed
