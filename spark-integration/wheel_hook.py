"""Hatch build hook that builds the plugin jars and adds them to the wheel.

`BELLOWS_SPARK` lists the Spark versions to include. The default is every supported version.
"""

import os
import re
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class JarBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        supported = re.findall(
            r"<spark\.minor\.version>(.*?)<", (root / "jvm-plugin" / "pom.xml").read_text()
        )
        for spark_version in (
            os.environ.get("BELLOWS_SPARK", "").replace(",", " ").split() or supported
        ):
            subprocess.run([root / "build.sh", "--spark", spark_version], check=True)
            (jar,) = root.glob(f"dist/bellows-spark{spark_version}_*.jar")
            build_data["force_include"][str(jar)] = f"bellows/jars/{jar.name}"
        # Every jar has the same third-party licences, so take them from the last one built.
        self.scratch = tempfile.TemporaryDirectory()
        with zipfile.ZipFile(jar) as archive:
            licences = archive.extract("META-INF/THIRD-PARTY-LICENSES", self.scratch.name)
        build_data["force_include"][licences] = "bellows/THIRD-PARTY-LICENSES"
        platforms = "manylinux2014_x86_64.manylinux2014_aarch64"
        is_portable = os.environ.get("BELLOWS_PORTABLE")
        build_data["tag"] = f"py3-none-{platforms if is_portable else 'linux_x86_64'}"
        build_data["pure_python"] = False
