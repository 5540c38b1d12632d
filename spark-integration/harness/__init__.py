"""What the tests share: the oracle, fuzzers, Spark applications and test clusters."""
