"""Generates the tables of TPC-DS and TPC-H with `tpcgen-cli`, in the user's cache."""

import subprocess
import sys
from pathlib import Path

from bellows.compare.locations import CACHE, create_once


def tables(benchmark: str, scale: float) -> dict[str, Path]:
    """Returns each table's Parquet file, generating it if needed. `benchmark` is tpcds or tpch."""

    def generate(into: Path) -> None:
        generator = Path(sys.executable).with_name("tpcgen-cli")
        options = ["-s", f"{scale:g}", "-o", str(into), "--row-group-bytes", "64MB"]
        subprocess.run([str(generator), benchmark, "parquet", *options], check=True)

    directory = create_once(CACHE / "data" / f"{benchmark}-{scale:g}", generate)
    return {file.stem: file for file in sorted(directory.glob("*.parquet"))}
