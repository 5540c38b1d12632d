"""The entry point of `python -m bellows.compare`."""

import sys

from bellows.compare.cli import main

sys.exit(main())
