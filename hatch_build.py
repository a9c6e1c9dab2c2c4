"""Puts compiled kernels for every usual processor in the wheel, so that users need no compiler."""

import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            return
        sys.path.insert(0, self.root)
        from airflow_provider_serverless_sort.engine.native.objects import all_objects
        from airflow_provider_serverless_sort.engine.native.targets import WHEEL_TARGETS

        self._folder = tempfile.TemporaryDirectory()
        for name, code in all_objects(WHEEL_TARGETS).items():
            path = Path(self._folder.name, name)
            path.write_bytes(code)
            build_data["force_include"][str(path)] = f"airflow_provider_serverless_sort/engine/native/{name}"
