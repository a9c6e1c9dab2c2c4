"""Files of any formats, read as one typed table and written in any format.

Inspecting reads all text once to find its types. Mappers then turn each batch into Arrow columns, and those
into records: Parquet's rows for the shuffle, or the very lines of a text output.
"""
