"""How often the text stage misreads public test sets: `python -m bench.text_sets FOLDER`.

FOLDER holds checkouts of NVIDIA/NeMo-text-processing and wenet-e2e/WeTextProcessing (both Apache-2.0), at any
depth. Their English and Chinese text normalisation cases are read. An item matches if the words are those
expected, apart from case, punctuation, spacing and a few equal spellings.

Most mismatches are another right way to say the same thing, so text_sets.labels gives a verdict for each. The
verdicts are model-labelled. A label is keyed by a digest of the item and of what was said for it, so it holds
none of the sets' text, and lapses when the reading changes. A mismatch with no label counts as wrong.
"""

import argparse
import hashlib
import re
from collections import Counter
from pathlib import Path

from legato.text.sentences import split

LABELS = Path(__file__).with_suffix(".labels")
#: The name, the language, the files, and what separates the written form from the spoken one.
SETS = (
    ("NeMo, English", "en", "en/data_text_normalization/*.txt", "~"),
    ("NeMo, Chinese", "zh", "zh/data_text_normalization/*.txt", "~"),
    ("WeTextProcessing, English", "en", "tn/english/test/data/*.txt", "=>"),
    ("WeTextProcessing, Chinese", "zh", "tn/chinese/test/data/*.txt", "=>"),
)
#: This file lists candidates for a recogniser to choose from, in another format.
CANDIDATES = "test_cases_normalize_with_audio.txt"
EQUAL = {r"\band\b": "", r"\boh\b": "zero", "negative": "minus", "两": "二", "幺": "一", "〇": "零"}
TARGET = 2


def comparable(text):
    text = text.lower()
    for spelling, usual in EQUAL.items():
        text = re.sub(spelling, usual, text)
    return re.sub(r"[\W_]", "", text)


def items(folder, pattern, separator):
    """Each written form once, with the spoken forms that the set accepts for it."""
    found = {}
    for path in sorted(folder.rglob(pattern)):
        for line in path.read_text("utf-8").splitlines() if path.name != CANDIDATES else ():
            written, parted, expected = line.partition(separator)
            if parted and written.strip():
                found.setdefault(written.strip(), []).append(expected.strip())
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", choices=("unlabelled", "wrong", "fine"), help="list these mismatches")
    arguments = parser.parse_args()
    labels = dict(line.split() for line in LABELS.read_text().splitlines() if not line.startswith("#"))
    rows = []
    for name, language, pattern, separator in SETS:
        cases, counts = items(arguments.folder, pattern, separator), Counter()
        if not cases:
            parser.error(f"{arguments.folder} has no {pattern}. Clone both repositories into it.")
        for written, expected in cases.items():
            said = " ".join(sentence.spoken for sentence in split(written, language=language))
            key = hashlib.sha256(f"{written}\n{comparable(said)}".encode()).hexdigest()[:10]
            matches = comparable(said) in map(comparable, expected)
            verdict = "same" if matches else labels.get(key, "unlabelled")
            counts[verdict] += 1
            if verdict == arguments.show:
                print(f"{key} | {written} | {said} | {expected[0]}")
        wrong = counts["wrong"] + counts["unlabelled"]
        share = 100 * wrong / len(cases)
        rows.append(
            f"| {name} | {len(cases)} | {len(cases) - counts['same']} | {counts['unlabelled']} "
            f"| {wrong} ({share:.1f}%) | {'met' if share < TARGET else 'missed'} |"
        )
    print(f"| Set | Items | Mismatches | Unlabelled | Really wrong | Under {TARGET}% |\n{'|---' * 6}|")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
