"""How often Kokoro's Chinese front end gives a polyphone the right reading, on public sets.

    python -m bench.polyphones --cpp FOLDER --csmsc FILE

FOLDER holds dev.sent, dev.lb, test.sent and test.lb of CPP (Park and Lee, 2020; data/ in the repository
kakaobrain/g2pM): sentences from Wikipedia, with one labelled polyphone each. FILE is 000001-010000.txt of
Databaker's Chinese Standard Mandarin Speech Corpus: what one speaker said, with every syllable as she said
it. Its odd-numbered sentences are the dev split. Choose and tune on `--split dev` only.
"""

import argparse
import collections
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import regex
import rjieba
from pypinyin import Style, lazy_pinyin

from legato.engines.kokoro.mandarin.network import PolyphoneNetwork
from legato.engines.kokoro.mandarin.polyphones import Pronouncer
from legato.engines.kokoro.mandarin.sandhi import with_sandhi

#: Characters after the polyphone that an unfinished sentence has.
AHEAD = (0, 1, 2, 4)


class Sentence(NamedTuple):
    text: str
    labels: dict[int, str]


def read_cpp(folder: Path, split: str) -> Iterator[Sentence]:
    lines, labels = ((folder / f"{split}.{kind}").read_text("utf-8").splitlines() for kind in ("sent", "lb"))
    for line, label in zip(lines, labels, strict=True):
        yield Sentence(line.replace("▁", ""), {line.index("▁"): label.replace("u:", "v")})


def read_csmsc(path: Path, split: str) -> Iterator[Sentence]:
    """Leaves out the sentences that have not one syllable for each character, as where 儿 joins another."""
    lines = path.read_text("utf-8").splitlines()
    for line, said in [*zip(lines[::2], lines[1::2], strict=False)][split == "test" :: 2]:
        text = regex.sub(r"^\d+\s+|#\d", "", line)
        places = [match.start() for match in regex.finditer(r"\p{Han}", text)]
        if len(places) == len(said.split()):
            yield Sentence(text, dict(zip(places, said.split(), strict=True)))


def by_words(text: str) -> list[str]:
    """What misaki does: pypinyin, on each of jieba's words."""
    options = {"style": Style.TONE3, "errors": list, "neutral_tone_with_five": True}
    return [syllable for word in rjieba.cut(text) for syllable in lazy_pinyin(word, **options)]


def same_reading(given: str, said: str) -> bool:
    """A speaker also raises third tones and lightens syllables. Only in 得, 地 and 子 is that a new word."""
    changed = given[-1:] + said[-1] == "32" or (said[-1] == "5" and given not in ("de2", "zi3"))
    return given == said or (given[:-1] == said[:-1] and changed)


def percent(results: list[bool]) -> str:
    return f"{100 * statistics.fmean(results):.2f}% of {len(results):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cpp", type=Path, metavar="FOLDER")
    parser.add_argument("--csmsc", type=Path, metavar="FILE")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--unfinished", action="store_true", help="also cut CPP's sentences short")
    parser.add_argument("--errors", type=int, default=0, help="list this many of the commonest errors")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    args = parser.parse_args()
    if not (args.cpp or args.csmsc):
        parser.error("name a set with --cpp or --csmsc")
    pronouncer, network = Pronouncer(), PolyphoneNetwork()

    def by_network(text: str) -> list[str]:
        syllables = by_words(text)
        places = [place for place, character in enumerate(text) if character in network.readings]
        for place, row in zip(places, network.scores(text, places), strict=True):
            syllables[place] = max((row[at], name) for name, at in network.readings[text[place]].items())[1]
        return syllables

    readers: dict[str, Callable[[str], list[str]]] = {
        "Legato": lambda text: pronouncer.pronounce(text).syllables
    }
    if not args.alone:
        readers |= {"pypinyin by words": by_words, "g2pM's network alone": by_network}

    def measure(title: str, sentences: list[Sentence], right: Callable[[str, str], bool]) -> None:
        print(title)
        for name, read in readers.items():
            began, results, errors = time.process_time(), [], collections.defaultdict(list)
            for text, labels in sentences:
                syllables = read(text)
                for place, label in labels.items():
                    results.append(right(syllables[place], label))
                    if not results[-1]:
                        errors[text[place], syllables[place], label].append(
                            text[max(0, place - 3) : place + 4]
                        )
            cost = (time.process_time() - began) / len(sentences)
            print(f"  {name:22} {percent(results)}, {1000 * cost:.2f} ms of CPU a sentence")
            for kind, examples in sorted(errors.items(), key=lambda error: -len(error[1]))[: args.errors]:
                print("   ", *kind, len(examples), *examples[:5])

    if args.cpp:
        sentences = [*read_cpp(args.cpp, args.split)]
        measure(f"CPP, {args.split}: polyphones", sentences, str.__eq__)
        for ahead in AHEAD if args.unfinished else ():
            results = [
                readers["Legato"](text[: place + 1 + ahead])[place] == label
                for text, labels in sentences
                for place, label in labels.items()
            ]
            print(f"  Legato, cut {ahead} characters after the polyphone: {percent(results)}")
    if args.csmsc:
        spoken = [*read_csmsc(args.csmsc, args.split)]
        polyphones = network.readings.keys() - {"一", "不"}
        sentences = [
            Sentence(text, {place: label for place, label in labels.items() if text[place] in polyphones})
            for text, labels in spoken
        ]
        measure(f"CSMSC, {args.split}: polyphones", sentences, same_reading)
        readers["Legato"] = lambda text: with_sandhi(pronouncer.pronounce(text))
        readers.pop("g2pM's network alone", None)
        measure(f"CSMSC, {args.split}: every syllable and tone, as said", spoken, str.__eq__)


if __name__ == "__main__":
    main()
