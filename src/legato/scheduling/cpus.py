"""How much CPU the process may use."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def usable_cpus(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> float:
    """The CPUs that the process may run on, or its container's quota if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (_quota(folder) for folder in _groups(cgroups, membership))
    return min([float(count), *(quota for quota in quotas if quota)])


def cpu_seconds_of(work: Callable[[], object], threads: int = 1) -> float:
    """What blocking work on this many native threads costs, whether or not other work runs beside it."""
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    # The first counts this process's other threads too, and the second counts waiting for a core.
    return min(time.process_time() - cpu, (time.perf_counter() - wall) * threads)


def _groups(root: Path, membership: Path) -> set[Path]:
    """The process's control groups and their parents, any of which may set the quota."""
    folders = {root, root / "cpu"}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                folders.update(root / ("cpu" if controllers else "") / part for part in (own, *own.parents))
    return folders


def _quota(folder: Path) -> float | None:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        # No limit reads "max" in version 2 and -1 in version 1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            return quota / period if quota > 0 else None
    return None
