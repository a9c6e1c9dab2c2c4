"""What users call: sort, plan, validate, read_range, profile and teragen. Start reading at `sort`."""
