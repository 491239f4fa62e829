"""How often English heteronyms get the right sound, beside eSpeak alone.

    python -m bench.heteronyms FOLDER [--split eval] [--errors]

FOLDER is the `data` folder of github.com/google-research-datasets/WikipediaHomographData (Gorman, Mazovetskiy
and Nikolaev, 2018; Apache-2.0). Each sentence goes through the text stage and the phonemizer that Piper and
Kokoro use. The word's phonemes count as the set's pronunciation that they are nearest to, and a tie as wrong.
"""

import argparse
import csv
import re
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

from rapidfuzz.distance import Levenshtein

from legato.engines import espeak
from legato.speech.passages.passage import Passage
from legato.text.heteronyms.lexicon import HETERONYMS
from legato.text.reader import TextReader

TARGET = 0.9


def outline(ipa):
    """Without what the two notations write differently. Main stress goes before its vowel."""
    ipa = ipa.replace("'", "ˈ").replace("ʤ", "dʒ").replace("ɜː", "ɚ").replace("ɾ", "t")
    ipa = re.sub("ˈ([^aeiouæɑɔəɚɛɪʊʌ]+)", r"\1ˈ", re.sub(r"[ˌːʲ\d .,;:!?]", "", ipa))
    return re.sub(
        "[ɐᵻ]", "ə", ipa if len(re.findall("[aeiouæɑɔəɚɛɪʊʌɐᵻ]+", ipa)) > 1 else ipa.replace("ˈ", "")
    )


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def heard_as(row, sounds):
    """The id of the pronunciation that the word gets, or None."""
    start = len(row["sentence"].encode()[: int(row["start"])].decode())
    reader = TextReader()
    passage = Passage(reader.feed(row["sentence"]) + reader.finish())
    place = next(
        (at for word, at in zip(passage.words, passage.places, strict=True) if word.span[1] > start), None
    )
    if place is None:
        return None
    said = next(word for word in espeak.phonemize_words(passage.text, "en-us") if word.span[1] > place[0])
    phonemes = outline("".join(said.phonemes))
    ranked = sorted((Levenshtein.distance(phonemes, outline(ipa)), id) for id, ipa in sounds.items())
    return ranked[0][1] if ranked[0][0] < ranked[1][0] else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=("train", "eval"), default="eval")
    parser.add_argument("--errors", action="store_true", help="print each sentence that is wrong")
    arguments = parser.parse_args()
    sounds = defaultdict(dict)
    for row in rows(arguments.folder / "wordids.tsv"):
        sounds[row["homograph"]][row["wordid"]] = row["pronunciation"]
    covered = sorted(sounds.keys() & HETERONYMS.keys())
    total, right, alone, commonest = 0, Counter(), 0, 0
    for word in covered:
        labels = Counter(row["wordid"] for row in rows(arguments.folder / "train" / f"{word}.tsv"))
        for row in rows(arguments.folder / arguments.split / f"{word}.tsv"):
            total += 1
            correct = heard_as(row, sounds[word]) == row["wordid"]
            right[word] += correct
            commonest += row["wordid"] == labels.most_common(1)[0][0]
            with mock.patch.object(espeak, "settle", lambda text: []):
                alone += heard_as(row, sounds[word]) == row["wordid"]
            if arguments.errors and not correct:
                print(row["wordid"], row["sentence"], sep="\t")
    print(f"{total} sentences of {arguments.split}, for {len(covered)} of the set's {len(sounds)} words")
    print(f"Legato                      {right.total() / total:.1%} (target {TARGET:.0%})")
    print(f"eSpeak alone                {alone / total:.1%}")
    print(f"Always the commonest sound  {commonest / total:.1%}")
    raise SystemExit(right.total() / total < TARGET)


if __name__ == "__main__":
    main()
