"""Test support: the comparison with plain Spark, fuzzers, Spark applications and clusters."""
