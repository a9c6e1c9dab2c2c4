"""JSON values as Arrow columns: `shapes` finds their types, and `arrays` converts them."""
