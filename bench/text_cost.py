"""What the text stage costs: `python -m bench.text_cost`.

The texts are the test cases in tests/text/cases.jsonl, which have more numbers and markup than most replies,
and those in notation.jsonl, which are all notation.
Each goes through a new reader in four-character tokens, and the figure is the thread's CPU time over the
number of sentences: the median of seven passes, after one to warm up. Scaling is the time for a megabyte
over four times that for a quarter of one, so 1.0 is linear and 4.0 quadratic.
"""

import json
import statistics
import time
from pathlib import Path

from legato.text.reader import TextReader
from legato.text.sentences import split

CASES = Path(__file__).parent.parent / "tests" / "text"
TOKEN = 4
MEGABYTE = 1_000_000
#: Each is an opening, and what is repeated after it.
AWKWARD = {
    "no space": ("", "a"),
    "unclosed fence": ("```\n", "total = price\n"),
    "unclosed bracket": ("[", "some words "),
    "unclosed formula": ("$$", "some words "),
    "unclosed tag": ('<a href="', "some words "),
    "unclosed `<think>`": ("<think>", "some words "),
}


def seconds_to_read(text):
    tokens = [text[start : start + TOKEN] for start in range(0, len(text), TOKEN)]
    started = time.thread_time()
    reader = TextReader()
    for token in tokens:
        reader.feed(token)
    reader.finish()
    return time.thread_time() - started


def milliseconds_a_sentence(texts):
    sentences = sum(len(list(split(text))) for text in texts)
    return 1000 * statistics.median(sum(map(seconds_to_read, texts)) for _ in range(7)) / sentences


def main():
    print("| Measure | Result | Target | |\n|---|---|---|---|")
    for file, kind in (("cases.jsonl", "A sentence"), ("notation.jsonl", "A sentence of notation")):
        cases = [json.loads(line) for line in (CASES / file).read_text("utf-8").splitlines()]
        for language, name in (("en", "English"), ("zh", "Chinese"), ("mixed", "mixed")):
            cost = milliseconds_a_sentence([case["text"] for case in cases if case["lang"] == language])
            print(f"| {kind}, {name} | {cost:.2f} ms | under 1 ms | {'met' if cost < 1 else 'missed'} |")
    for name, (opening, unit) in AWKWARD.items():
        quarter, whole = (seconds_to_read(opening + unit * (MEGABYTE // n // len(unit))) for n in (4, 1))
        scaling = whole / (4 * quarter)
        verdict = "met" if scaling < 1.5 else "missed"
        print(
            f"| A megabyte, {name} | {whole:.1f} s, scaling {scaling:.2f} | scaling under 1.5 | {verdict} |"
        )


if __name__ == "__main__":
    main()
