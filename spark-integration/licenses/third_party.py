"""Prints the licences and notices of everything that the jar bundles, for build.sh to include."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = "x86_64-unknown-linux-gnu"
LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE|UNLICENSE)(?!.*\.rs$)", re.IGNORECASE)


def _cargo(arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments.split(), "--locked"], cwd=HERE, text=True)


def _linked_crates() -> list[dict[str, str]]:
    """Returns Cargo's metadata for each third-party crate that the native library links."""
    edges = "--edges normal,no-proc-macro"
    tree = _cargo(f"tree --package bellows-ffi --target {TARGET} {edges} --prefix none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(_cargo(f"metadata --format-version 1 --filter-platform {TARGET}"))
    return [
        crate
        for crate in packages["packages"]
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def main() -> None:
    print("Bellows bundles the following software.\n")
    print("Protocol Buffers for Java: BSD-3-Clause")
    print("The Rust standard library: MIT OR Apache-2.0")
    owners_by_text = defaultdict(list)
    owners_by_text[(HERE / "protobuf.txt").read_text()].append("Protocol Buffers for Java")
    for crate in _linked_crates():
        print(f"{crate['name']} {crate['version']}: {crate['license']}")
        # The search is recursive, because a crate that bundles a C library keeps that library's
        # licence in a subdirectory.
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if LICENCE_FILE.match(file.name) and file.is_file():
                owners_by_text[file.read_text(errors="replace")].append(crate["name"])
    for text, owners in owners_by_text.items():
        print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(owners))}\n\n{text.strip()}")


if __name__ == "__main__":
    main()
