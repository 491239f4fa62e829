import subprocess
from pathlib import Path

import pytest

from legato.inference.kernel import compiling


@pytest.mark.parametrize("compiler", [compiling.ZIG, ("zig", "cc"), ("/opt/zig/zig", "cc")])
def test_zig_never_compiles_for_the_cpu_that_it_runs_on(compiler, tmp_path, monkeypatch):
    commands = []

    def record(command, check):
        commands.append(command)
        Path(command[-1]).touch()

    monkeypatch.setattr(subprocess, "run", record)
    compiling.compile_kernel(tmp_path / "kernel.so", compiler, machine="x86_64")
    assert ["-mcpu=baseline" in command for command in commands] == [True] * 4
