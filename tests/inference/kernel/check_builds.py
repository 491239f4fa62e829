"""The kernel's property test on other builds: with sanitizers, for Arm, and on older CPUs under QEMU.

Each is compiled with warnings as errors. They need more programs, so only `.ci/run` runs them.
"""

import functools
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from legato.inference.kernel import compiling
from legato.inference.kernel.library import STEP_ARRAYS, NativeKernel, native_kernel
from tests.support.chains import worst_decibels
from tests.support.programs import require_program

BUILDS = {
    "sanitized": ("gcc", None, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
    "x86": ("x86_64-linux-gnu-gcc", "x86_64", "-static"),
    "arm": ("aarch64-linux-gnu-gcc", "aarch64", "-static"),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(name):
        compiler, machine, *flags = BUILDS[name]
        program = tmp_path_factory.mktemp(name) / "replay"
        command = [require_program(compiler), "-Werror", f"-I{compiling.SOURCES}"]
        compiling.compile_kernel(
            program, command, flags, ["-pthread", str(Path(__file__).with_name("replay.c"))], machine
        )
        return program

    return build


class ReplayedKernel(NativeKernel):
    """Sends each step to `replay.c`."""

    instruction_set = "replayed"

    def __init__(self, process):
        self._process = process
        self.level, self.panel = map(int, process.stdout.readline().split())

    def run(self, tasks, arrays, *, urgent):
        counters = np.zeros(len(tasks), np.int64)
        parts = [tasks.tobytes(), *(arrays.get(name, counters).tobytes() for name in STEP_ARRAYS)]
        self._process.stdin.write(np.array([urgent, *map(len, parts)], np.int64).tobytes() + b"".join(parts))
        self._process.stdin.flush()
        for name in ("next_state", "arena"):
            arrays[name][:] = np.frombuffer(self._process.stdout.read(arrays[name].nbytes), "f")


@contextmanager
def replaying(*command):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield ReplayedKernel(process)
    assert process.returncode == 0


@pytest.mark.parametrize("level", range(3))
def test_with_sanitizers(built, level):
    with replaying(built("sanitized"), level) as kernel:
        assert kernel.level == min(level, native_kernel().levels - 1)
        assert worst_decibels(range(200 + 25 * level, 225 + 25 * level), kernel=kernel) >= 80


def test_on_arm(built):
    with replaying(require_program("qemu-aarch64"), built("arm")) as kernel:
        assert worst_decibels(range(12), kernel=kernel) >= 80


@pytest.mark.parametrize(("cpu", "level"), [("core2duo", 0), ("SandyBridge", 0), ("Haswell", 1)])
def test_an_older_cpu_meets_no_instruction_that_it_lacks(built, cpu, level):
    with replaying(require_program("qemu-x86_64"), "-cpu", cpu, built("x86"), 2) as kernel:
        assert kernel.level == level
        assert worst_decibels(range(6), kernel=kernel) >= 80
