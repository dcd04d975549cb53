"""The slowest that any checker gets on 200,000 characters of one repeated mark, and how that grows with the length.

python benchmarks/checkers.py [--length N]

A kind is timed on all that a build does with a response: its label, its reason and its edit. The gates are timed too.
"""

import argparse
import string
import time
from collections.abc import Callable, Iterator

from pairsmith.constraints import KINDS, Kind
from pairsmith.constraints.catalog import example_of
from pairsmith.verify import check

MARKS = (
    *string.punctuation, *" \n\t\ra1A。，！？“’中", "\n\n", " \n", " _ab", "* ", "*a", "**a ", "- ", "1. ", "1.",
    "a. ", "A. ", "[a", "](", "<<", "<a", "```\n", "`a", "|-", "| a\n", "# ", "> ", "a@", "a.", "I ", "a'", "P.S", "$a",
    "\\(", "a!", "- a\n", "Ab ", "\n-", "\n*", "\n ", "1-", "1 ",
)  # fmt: skip


def checkers() -> Iterator[tuple[str, Callable[[str], object]]]:
    def whole(kind: Kind) -> Callable[[str], object]:
        return lambda text: (kind.label(text), kind.check(text), kind.why(text), kind.apply(text))

    for id, kind in KINDS.items():
        example = example_of(kind)
        assert example, id
        yield id, whole(example)
    yield "the gates", lambda text: check("Why is the sea salty?", text)


def seconds(checker: Callable[[str], object], mark: str, length: int) -> float:
    text = (mark * length)[:length]
    start = time.process_time()
    checker(text)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--length", type=int, default=200_000)
    length = parser.parse_args().length
    slowest = []
    for name, checker in checkers():
        checker("Ceci charge les modèles, une fois pour toutes. " * 3)
        took, mark = max((seconds(checker, mark, length), mark) for mark in MARKS)
        slowest.append((took, name, mark, took / max(seconds(checker, mark, length // 2), 1e-6)))
    print(f"{len(slowest)} checkers on {len(MARKS)} marks, {length:,} characters each. The slowest:")
    for took, name, mark, growth in sorted(slowest, reverse=True)[:12]:
        print(f"{took:6.2f} s  {name} on {mark!r}, {growth:.1f} times as long as on half the text")


if __name__ == "__main__":
    main()
