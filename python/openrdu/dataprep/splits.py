"""Shuffles lines and deals them out to files, holding only a few megabytes of them."""

import itertools
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from openrdu.dataprep.settings import Splitting
from openrdu.errors import Error

_HELD_CHARACTERS = 1 << 22
# What Python needs for a string besides its characters.
_LINE_OVERHEAD = 64
_PILES = 64
_GIB = 1 << 30


def count_files(splitting: Splitting, input_bytes: int) -> dict[str, int]:
    """How many files each split has, in the order in which they are dealt to."""
    usual = 32 if input_bytes < 10 * _GIB else 128 if input_bytes < 100 * _GIB else 256
    train = splitting.num_training_splits or usual
    if splitting.num_dev_splits is not None and splitting.num_test_splits is not None:
        return {"train": train, "test": splitting.num_test_splits, "dev": splitting.num_dev_splits}
    ratios = {"dev": splitting.dev_ratio or 0, "test": splitting.test_ratio or 0}
    total = int(train / (1 - ratios["dev"] - ratios["test"]))
    test = int(total * ratios["test"])
    counts = {"train": train, "test": test, "dev": total - train - test}
    for split, ratio in ratios.items():
        if ratio and not counts[split]:
            raise Error(
                f"--{split}_ratio {ratio} is less than one of {total} files, which leaves no "
                f"{split} file; raise it or --num_training_splits"
            )
    return counts


def read(path: Path) -> Iterator[str]:
    """The lines that `deal` wrote."""
    with path.open(encoding="utf-8", newline="\n") as file:
        yield from file


def _take(lines: Iterator[str]) -> list[str]:
    """As many lines as may be held."""
    taken, size = [], 0
    for line in lines:
        taken.append(line)
        size += len(line) + _LINE_OVERHEAD
        if size >= _HELD_CHARACTERS:
            break
    return taken


def deal(lines: Iterable[str], files: list[Path], turns: Iterator[Path]) -> int:
    """Appends each line to the file whose turn it is. Returns how many were not empty."""
    for path in files:
        path.touch()
    count, remaining = 0, iter(lines)
    while held := _take(remaining):
        hands = defaultdict(list)
        for line in held:
            hands[next(turns)].append(line)
        # One file is open at a time, as there may be more of them than a process may open.
        for path, hand in hands.items():
            with path.open("a", encoding="utf-8", newline="\n") as file:
                file.writelines(hand)
        count += sum(map(bool, held))
    return count


def shuffled(lines: Iterator[str], rng: random.Random, scratch: Path) -> Iterator[str]:
    """Every order is equally likely: lines go to random piles, and each pile is shuffled in turn.

    This is the method of Rao (1961) and Sandelius (1962).
    """
    held = _take(lines)
    if (following := next(lines, None)) is None:
        rng.shuffle(held)
        yield from held
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        piles = [Path(folder, str(number)) for number in range(_PILES)]
        turns = (rng.choice(piles) for _ in itertools.count())
        deal(itertools.chain(held, [following], lines), piles, turns)
        held.clear()
        for pile in piles:
            yield from shuffled(read(pile), rng, scratch)
            pile.unlink()
