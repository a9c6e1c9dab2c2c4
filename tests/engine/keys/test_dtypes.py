import pyarrow as pa
import pytest

from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.keys.dtypes import parse_dtype


@pytest.mark.parametrize(
    ("name", "kind", "arrow_type"),
    [
        ("number", "number", None),
        ("decimal", "number", None),
        (" Int32 ", "number", pa.int32()),
        ("int", "number", pa.int64()),
        ("<u2", "number", pa.uint16()),
        ("f4", "number", pa.float32()),
        ("double[pyarrow]", "number", pa.float64()),
        ("DECIMAL(10, 2)", "number", pa.decimal128(10, 2)),
        ("datetime", "datetime", None),
        ("%d/%m/%Y", "datetime", None),
        ("date", "datetime", pa.date32()),
        ("<M8[D]", "datetime", pa.date32()),
        ("datetime64[s]", "datetime", pa.timestamp("ms")),
        ("timestamp[ns, tz=Europe/Paris]", "datetime", pa.timestamp("ns", "Europe/Paris")),
        ("time", "datetime", pa.time64("us")),
        ("string[pyarrow]", "text", None),
        ("<U4", "text", None),
        ("U5", "text", None),
        ("boolean", "text", pa.bool_()),
    ],
)
def test_a_name_has_a_kind_and_perhaps_one_arrow_type(name, kind, arrow_type):
    dtype = parse_dtype(name)
    assert (dtype.kind, dtype.arrow_type()) == (kind, arrow_type)


@pytest.mark.parametrize("name", ["int7", "float128", "i3", "decimal(50, 2)"])
def test_a_type_that_parquet_lacks_is_still_a_number_in_text(name):
    dtype = parse_dtype(name)
    assert dtype.kind == "number"
    with pytest.raises(UsageError, match="Parquet has no type"):
        dtype.arrow_type()
