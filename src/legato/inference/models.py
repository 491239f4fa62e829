"""Model files: fetching them, and caching what is derived from them."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from legato.errors import EngineFailed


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
