"""Requests, and seeded streams of them."""

import argparse
import contextlib
import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MOST_REQUESTS = 5_000_000
MOST_TOKENS = 1 << 24


class Request(NamedTuple):
    arrival: float
    input_tokens: int
    output_tokens: int
    model: int = 0
    prefix: Sequence[int] = ()
    """Names the first blocks of the prompt."""


@dataclass(frozen=True)
class Traffic:
    requests: list[Request]
    """In the order of their arrival, from 0."""
    prefix_tokens: int = 0
    """The length of each block that a request's `prefix` names."""
    model_names: list[str] = field(default_factory=list)
    """What a trace calls the requests' models, if it names any."""

    def at_rate(self, rate: float) -> "Traffic":
        """With time stretched, so that so many arrive in a second on average."""
        stretch = (len(self.requests) - 1) / rate / (self.requests[-1].arrival or math.inf)
        requests = [each._replace(arrival=each.arrival * stretch) for each in self.requests]
        return Traffic(requests, self.prefix_tokens, self.model_names)

    def spread_over(self, models: int, seed: int) -> list[Request]:
        """The requests, each for one of the served models: by the trace's names, or at random."""
        draws = random.Random(f"models {seed}")
        return [
            each._replace(
                model=each.model % models if self.model_names else draws.randrange(models)
            )
            for each in self.requests
        ]


@dataclass(frozen=True)
class Lengths:
    """Even from `least` to `most`, or with a `sigma` log-normal around `least`."""

    least: int
    most: int
    sigma: float = 0

    @staticmethod
    def parse(text: str) -> "Lengths":
        with contextlib.suppress(ValueError):
            match text.lower().split(":"):
                case ["lognormal", median, sigma]:
                    found = Lengths(int(median), int(median), float(sigma))
                case [least, most]:
                    found = Lengths(int(least), int(most))
                case _:
                    found = Lengths(int(text), int(text))
            if 1 <= found.least <= found.most <= MOST_TOKENS and 0 <= found.sigma <= 4:
                return found
        raise argparse.ArgumentTypeError(
            f"expects N, LEAST:MOST or lognormal:MEDIAN:SIGMA, with lengths from 1 to "
            f"{MOST_TOKENS} and a SIGMA of up to 4, but got {text!r}"
        )

    def draw(self, draws: random.Random) -> int:
        if not self.sigma:
            return draws.randint(self.least, self.most)
        return min(max(round(self.least * draws.lognormvariate(0, self.sigma)), 1), MOST_TOKENS)


def draw_traffic(
    count: int,
    rate: float,
    burstiness: float,
    lengths: tuple[Lengths, Lengths],
    shared: int,
    seed: int,
) -> Traffic:
    """The gaps have a gamma distribution. Each prompt begins with the same `shared` tokens."""
    times, sizes = random.Random(f"times {seed}"), random.Random(f"sizes {seed}")
    gaps = (times.gammavariate(burstiness, 1 / burstiness) / rate for _ in range(count - 1))
    requests = [
        Request(arrival, lengths[0].draw(sizes), lengths[1].draw(sizes), prefix=(0,))
        for arrival in itertools.accumulate(gaps, initial=0.0)
    ]
    return Traffic(requests, shared)
