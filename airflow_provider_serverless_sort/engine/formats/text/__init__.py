"""CSV, JSON Lines, plain lines and TeraSort records. Only keys are parsed; records move byte for byte."""
