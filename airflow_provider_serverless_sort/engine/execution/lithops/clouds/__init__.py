"""What the launcher does for each remote back end, beyond what Lithops does. Only the launcher imports it."""

from typing import Any

from .cloud import Cloud, Reporter


def cloud_for(config: dict[str, Any], reporter: Reporter) -> Cloud:
    """Raises ImportError if the back end's client library is not installed."""
    name = config["lithops"]["backend"]
    if name == "aws_lambda":
        from .aws_lambda import Lambda

        return Lambda(config, reporter)
    if name == "code_engine":
        from .code_engine import CodeEngine

        return CodeEngine(config, reporter)
    if name == "k8s" and not config[name].get("rabbitmq_executor"):
        from .kubernetes import Kubernetes

        return Kubernetes(config, reporter)
    return Cloud(config, reporter)
