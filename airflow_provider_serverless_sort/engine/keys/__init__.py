"""Sort keys: which columns, how their values are typed, and their encoding as bytes that order alike."""
