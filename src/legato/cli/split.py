"""`legato split`."""

import json
from collections.abc import Iterable

from legato.cli.messages import tell
from legato.config import Settings
from legato.speech.options import Options
from legato.text.sentences import split


def run(text: str | Iterable[str], language: str | None, markup: bool, as_json: bool) -> None:
    options = Options(language=language, markup=markup)
    table = Settings().pronunciations
    sentence = None
    for sentence in split(text, language=options.language, markup=options.markup, pronunciations=table):
        fields = {"text": sentence.text, "spoken": sentence.spoken, "span": sentence.span}
        print(json.dumps(fields, ensure_ascii=False) if as_json else sentence.spoken, flush=True)
    if sentence is None:
        tell("The text has no words to say.")
