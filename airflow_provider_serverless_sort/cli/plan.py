"""`serverless-sort plan`."""

import json
from typing import Any

from .. import engine
from ..engine.environment import Environment
from ..engine.options import PlanOptions
from ..report.units import counted, size
from .outcome import Outcome

OPTIONS = PlanOptions.definitions.values()


def run(given: dict[str, Any], environment: Environment) -> Outcome:
    plan = engine.plan(**given, environment=environment)
    lines = [
        f"{counted(plan.files, 'file')}: about {size(plan.bytes)} and {counted(plan.rows, 'row')}.",
        *(f"  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in plan.inferred.items()),
        *plan.key_readings,
        str(plan.forecast),
    ]
    return Outcome(plan.summary(), "\n".join(lines))
