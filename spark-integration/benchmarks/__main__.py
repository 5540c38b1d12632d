"""`./build.sh compare`: the wheel's `bellows-compare`, with the project's own suites added."""

import sys

from bellows.compare import cli
from benchmarks import etl, functions, limits, micro, skew, spill

SUITES = [etl.SUITE, functions.SUITE, limits.SUITE, micro.SUITE, skew.SUITE, spill.SUITE]

if __name__ == "__main__":
    sys.exit(cli.main(SUITES))
