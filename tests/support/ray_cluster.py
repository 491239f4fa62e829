"""A throw-away Ray that runs `serve run CONFIG`, and talks to nothing beyond loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from tests.support.server import START_SECONDS, RunningProcess, free_port, status_of, wait_until

ROOT = Path(__file__).parents[2]


@contextmanager
def running_ray(config, env):
    """Gives the base URL, once the app is ready."""
    port = config["http_options"]["port"] = free_port()
    url = RunningProcess(f"http://127.0.0.1:{port}")
    # Ray's socket paths must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file Ray asks the cloud metadata addresses where it runs, even with usage stats off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "serve.yaml").write_text(yaml.safe_dump(config))
        variables = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Ray's switch for a cluster of one machine: bind to loopback, and look for no outside route.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_DEDUP_LOGS": "0",
            "RAY_memory_monitor_refresh_ms": "0",
            "RAY_prestart_worker_first_driver": "0",
            # Ray gives its agent a fixed 15 s to start. On a busy machine, compiling imports takes longer.
            "PYTHONDONTWRITEBYTECODE": "",
            "RAY_raylet_start_wait_time_s": "60",
            "RAY_worker_register_timeout_seconds": "180",
            "PYTHONUNBUFFERED": "1",
        }
        url.log_path = Path(home, "driver.log")
        with url.log_path.open("wb") as log:
            url.process = subprocess.Popen(
                [sys.executable, "-m", __name__, home],
                cwd=ROOT,
                env={**os.environ, **variables, **env},
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(
                lambda: url.process.poll() is not None or status_of(f"{url}/readyz") == 200, START_SECONDS
            )
            assert url.process.poll() is None
            yield url
        finally:
            print(url.log())
            _kill_family(url.process)


def _kill_family(process):
    with suppress(psutil.NoSuchProcess):
        driver = psutil.Process(process.pid)
        for member in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def _keep_replicas_on_loopback():
    """Each replica opens an internal port on every interface, and Ray has no setting for that."""
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")


def _drive(home):
    import ray
    from ray.serve.scripts import cli

    ray.init(
        address="local",
        num_cpus=4,
        include_dashboard=False,
        object_store_memory=100 << 20,
        _temp_dir=home,
        runtime_env={"worker_process_setup_hook": _keep_replicas_on_loopback},
    )
    cli.main(["run", f"{home}/serve.yaml"])


if __name__ == "__main__":
    _drive(sys.argv[1])
