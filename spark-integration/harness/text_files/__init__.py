"""A differential fuzzer of the CSV, JSON and text readers."""
