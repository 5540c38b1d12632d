"""Random queries give Spark's answers. `--seeds FIRST:END` picks the seeds, 50 queries each."""

from harness.fuzz.run import Fuzzer


def test_fuzz(spark, seed):
    fuzzer = Fuzzer(spark)
    failures = list(fuzzer.failures(seed))
    assert not failures, "\n\n".join(failures)
    assert fuzzer.answered > fuzzer.refused


def pytest_generate_tests(metafunc):
    first, end = map(int, metafunc.config.getoption("--seeds").split(":"))
    metafunc.parametrize("seed", range(first, end))
