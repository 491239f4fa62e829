"""Finds the model that `recognizer.model` names."""

import re
from pathlib import Path

from legato.errors import EngineFailed, InvalidRequest
from legato.inference.ctranslate2.conversion import converted, model_file
from legato.inference.models import cached, fetch

_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large(-v2|-v3|-v3-turbo)?")
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+")
_VOCABULARIES = ("vocabulary.json", "vocabulary.txt")


def model_folder(name: str, data_dir: Path) -> Path:
    """A folder that CTranslate2 can load, for a size, a folder or a repository. May download; blocks."""
    folder = Path(name).expanduser()
    if _SIZE.fullmatch(name):
        name = f"openai/whisper-{name}"
    elif (folder / "model.bin").is_file():
        return folder
    elif not folder.is_dir() and not _REPOSITORY.fullmatch(name):
        raise InvalidRequest(
            f"Bad setting recognizer.model: {name!r} is not a size (tiny, base, small, medium, large-v3, "
            "large-v3-turbo), a Hugging Face repository or a folder."
        )
    if name.startswith("openai/") or b'"model_type"' in model_file(name, "config.json").read_bytes():
        return converted(name, data_dir)
    weights = model_file(name, "model.bin")
    fetch(name, "tokenizer.json")
    if not any(cached(name, vocabulary) for vocabulary in _VOCABULARIES):
        try:
            fetch(name, _VOCABULARIES[0])
        except EngineFailed:
            fetch(name, _VOCABULARIES[1])
    return weights.parent
