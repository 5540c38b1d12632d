"""A fuzzer of whole DataFrame programs, which compares the plugin with plain Spark."""
