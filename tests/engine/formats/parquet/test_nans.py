"""NaNs keep their sign and payload."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_serverless_sort.engine import Environment, sort, validate

HERE = Environment(in_process=True)


def test_nans_that_differ_are_not_merged_by_a_dictionary(tmp_path):
    bits = np.tile(np.arange(200, dtype=np.uint64) | np.uint64(0x7FF8 << 48), 10)
    floats = pa.array(bits.view(np.float64))
    lists = pa.ListArray.from_arrays(np.arange(len(bits) + 1, dtype=np.int32), floats)
    source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(pa.table({"k": range(len(bits)), "v": floats, "l": lists}), source, use_dictionary=False)
    sort(source, output, key="k", environment=HERE)
    assert (pq.read_table(output)["v"].to_numpy().view(np.uint64) == bits).all()
    validate(output, against=source, key="k", environment=HERE)
