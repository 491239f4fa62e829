"""Builds the native kernel with the package, by zig's compiler if the machine has none."""

import runpy
import subprocess
import sysconfig
import tempfile
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = Path("legato/inference/kernel")
compiling = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "src" / KERNEL / "compiling.py")))


class KernelHook(BuildHookInterface):
    @cached_property
    def compiler(self):
        return compiling.system_compiler()

    def dependencies(self):
        return [] if self.compiler else ["ziglang>=0.17"]

    def initialize(self, version, build_data):
        # An editable installation finds it beside its sources. For a wheel, those may be read-only.
        self.scratch = tempfile.TemporaryDirectory()
        folder = compiling.SOURCES if version == "editable" else Path(self.scratch.name)
        library = folder / compiling.library_name()
        try:
            compiling.compile_kernel(library, self.compiler or compiling.ZIG)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The native kernel was not built, so Legato will be slower: {error}")
            return
        if version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["force_include"][str(library)] = str(KERNEL / library.name)
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
