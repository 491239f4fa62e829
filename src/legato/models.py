"""Model files: fetching them, caching what is derived from them, and running them."""

import contextlib
import ctypes
import functools
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from legato.errors import EngineFailed

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


def cached(repo: str, filename: str) -> Path | None:
    """The file's place in the Hugging Face cache, if it is there. Never uses the network."""
    from huggingface_hub import constants

    # The hub's own look-up sees only the newest snapshot, so one new download after a change to the
    # repository would hide every file that was fetched before. Its import is slow, too.
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
    copies = [path for snapshot in snapshots.glob("*") if (path := snapshot / filename).is_file()]
    return max(copies, key=lambda path: path.lstat().st_mtime, default=None)


def fetch(repo: str, filename: str, *, sha256: str | None = None, md5: str | None = None) -> Path:
    """The file from the cache, or else from the hub. A copy with the wrong checksum is deleted."""
    checksums = {name: value for name, value in (("sha256", sha256), ("md5", md5)) if value}
    while path := cached(repo, filename):
        if _keep_if_intact(path, checksums):
            return path
    path = download(repo, filename)
    if not _keep_if_intact(path, checksums):
        raise EngineFailed(
            f"The download of {filename} from {repo} is damaged (wrong checksum). "
            "Try again, or set HF_ENDPOINT to another mirror."
        )
    return path


def download(repo: str, filename: str) -> Path:
    """The hub's newest version of the file, with a progress bar. Goes on from an interrupted download."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repo, filename))
    except Exception as error:  # The hub's client raises its transport's errors as well as its own.
        raise EngineFailed(
            f"Could not download {filename} from {repo} ({_root_cause(error)}). "
            "Check the network, set HF_ENDPOINT to a mirror, or name a folder with the model in the settings."
        ) from error


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None and not hasattr(error, "response"):
        error = error.__cause__
    status = getattr(getattr(error, "response", None), "status_code", None)
    return f"HTTP {status}" if status else first_line(error)


def first_line(error: BaseException) -> str:
    """Enough of another library's error to fit into one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")


def _keep_if_intact(path: Path, checksums: dict[str, str]) -> bool:
    try:
        if all(digest(path, name) == value.lower() for name, value in checksums.items()):
            return True
        # The cache holds a link to the content, and would link to the same content again.
        path.resolve().unlink(missing_ok=True)
        path.unlink(missing_ok=True)
    except OSError as error:
        raise EngineFailed(f"Cannot use {path}: {error.strerror}. Delete it, or set HF_HOME.") from error
    return False


def digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def derived(data_dir: Path, key: str, build: Callable[[Path], None]) -> Path:
    """The folder for `key`, which `build` fills once. It is never seen half made, even after a crash."""
    folder = data_dir / "models" / key
    if folder.is_dir():
        return folder
    draft = folder.with_name(f"{folder.name}.draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if folder.is_dir():
                return folder
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                build(draft)
                _sync(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise EngineFailed(
            f"Cannot write to {folder.parent}: {error.strerror or error}. "
            "Set data_dir to a writable folder with free space."
        ) from error
    return folder


def _sync(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def check_device(device: str) -> None:
    import onnxruntime

    if device == "cuda" and "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise EngineFailed(
            "device = 'cuda' needs onnxruntime-gpu in place of onnxruntime. "
            "Install it, or set the engine's device to 'cpu'."
        )


def onnx_session(
    model: Path | bytes, *, device: str = "cpu", threads: int = 1, arena: bool = False, spin: bool = False
) -> "InferenceSession":
    """A session that many threads may run at once, and that uses no CPU while it is idle.

    Sessions that ask for the `arena` share one, which keeps the memory of the largest runs for reuse. That
    suits inputs of a bounded size, whose buffers would otherwise fragment the heap.
    Threads that `spin` during a run share out small operations well, but only if each has a free core.
    """
    import onnxruntime

    providers: list[str | tuple[str, dict[str, str]]] = ["CPUExecutionProvider"]
    if device == "cuda":
        check_device(device)
        # The default search would run again for every new length of input. TF32 rounds too coarsely for
        # Piper's Toom-Cook convolutions, which amplify rounding.
        cuda = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
        providers.insert(0, ("CUDAExecutionProvider", cuda))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A pattern would be kept for each length of input ever seen.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False
    if arena:
        _register_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        # Weights stay out of it, so that unloading a model frees them.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    try:
        return onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no base class.
        name = model if isinstance(model, Path) else "A model"
        state = (
            "is missing" if isinstance(model, Path) and not model.exists() else "is not a usable ONNX model"
        )
        raise EngineFailed(f"{name} {state}. Delete what is left of it and get it again.") from error


@functools.cache
def _register_arena() -> None:
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    # It fails only if there is one already, from another thread or from the user's own code.
    with contextlib.suppress(Exception):
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg(0, 0, -1, -1))


def release_memory() -> None:
    """Loading a model frees about as much as it keeps, and glibc holds on to that unless it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
