"""An Arrow schema as a templated argument."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class SchemaArgument:
    """Airflow stores a templated value as what its `serialize` method returns. For an Arrow schema, that is
    a buffer whose text holds a memory address, so every parse would make a new version of the DAG."""

    schema: Any

    def serialize(self) -> str:
        return str(self.schema)

    def __repr__(self) -> str:
        return self.serialize()

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()


def serializable(value: Any) -> Any:
    """Returns an Arrow schema as a `SchemaArgument`, and any other value as it is."""
    is_arrow = hasattr(type(value), "__arrow_c_schema__") and not isinstance(value, SchemaArgument)
    return SchemaArgument(value) if is_arrow else value
