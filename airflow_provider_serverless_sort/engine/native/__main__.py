"""Compiles every kernel ahead of its first use: for this machine, or with `--all` as for a wheel."""

import sys

from .objects import all_objects
from .targets import WHEEL_TARGETS

all_objects(WHEEL_TARGETS if "--all" in sys.argv else ())
