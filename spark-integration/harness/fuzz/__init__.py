"""A differential fuzzer that runs random queries on plain Spark, the evaluator and the JIT."""
