"""A differential fuzzer for table formats, which applies random histories of commands."""
