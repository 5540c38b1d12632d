"""The differential fuzzer: random tables and queries, on plain Spark, the evaluator and the JIT."""
