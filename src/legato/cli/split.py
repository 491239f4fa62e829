"""`legato split`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from legato.cli.messages import tell
from legato.config import Settings
from legato.speech.options import Options
from legato.text.sentences import Sentence, split
from legato.text.words.pronunciations import lay_over


def sentences_of(text: str | Iterable[str], options: Options, settings: Settings) -> Iterator[Sentence]:
    return split(
        text,
        language=options.language,
        markup=options.markup,
        pronunciations=lay_over(settings.pronunciations, options.pronunciations),
        ssml=options.ssml,
        skip=options.skip,
    )


def run(text: str | Iterable[str], options: dict[str, Any], as_json: bool) -> None:
    sentence = None
    for sentence in sentences_of(text, Options.from_arguments(options), Settings()):
        fields = {"text": sentence.text, "spoken": sentence.spoken, "span": sentence.span}
        print(json.dumps(fields, ensure_ascii=False) if as_json else sentence.spoken, flush=True)
    if sentence is None:
        tell("The text has no words to say.")
