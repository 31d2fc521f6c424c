"""Finds the few layers of a model that stand for all of them.

Tracing takes about half a second a layer, and most layers are alike. The .pt2 file then says which
of its layers repeat, and the compiler makes a loop of them, with the weights of every layer.
"""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from torch import fx, nn

_PLAIN = (bool, int, float, str, type(None))


@dataclass(frozen=True)
class Pattern:
    """From layer `first` on, each `period` layers are like the last, up to `count` in all.

    `lists` are the paths of module lists with an entry per layer, in the order in which they run.
    """

    lists: tuple[str, ...]
    first: int
    period: int
    count: int

    @property
    def traced(self) -> int:
        return self.first + self.period

    def as_extra_files(self) -> dict[str, str]:
        return {"openrdu_layers.json": json.dumps(asdict(self))}

    def holds_in(self, graph: fx.Graph) -> bool:
        """Whether the layers run in turn, and each hands one tensor on, to the next layer alone."""
        path = re.compile(rf"({'|'.join(map(re.escape, self.lists))})\.(\d+)\b")

        def place_of(node: fx.Node, depth: int = 0) -> tuple[int, int] | None:
            modules = [module for module, _ in node.meta.get("nn_module_stack", {}).values()]
            found = next(filter(None, map(path.match, modules[depth:])), None)
            return found and (self.lists.index(found[1]), int(found[2]))

        nodes = [node for node in graph.nodes if node.op in ("call_function", "output")]
        runs = [(place, list(run)) for place, run in itertools.groupby(nodes, place_of) if place]
        places = [place for place, _ in runs]
        layers = {node: layer for (_, layer), run in runs for node in run}
        crossings = {
            (layers[source], layers.get(node, self.traced), source.name)
            for node in nodes
            for source in node.all_input_nodes
            if source in layers and layers[source] != layers.get(node)
        }
        return (
            places == sorted(set(places))
            # The compiler knows only the innermost module of an operator.
            and all(place_of(run[-1], depth=-1) for _, run in runs)
            and sorted(each[:2] for each in crossings)
            == list(itertools.pairwise(range(self.traced + 1)))
        )


def _kind_of(layer: nn.Module) -> object:
    settings = [
        (path, type(module), key, value)
        for path, module in layer.named_modules()
        for key, value in vars(module).items()
        if isinstance(value, _PLAIN) and key != "layer_idx"
    ]
    weights = itertools.chain(layer.named_parameters(), layer.named_buffers())
    return (*settings, *((name, weight.shape, weight.dtype) for name, weight in weights))


def find_pattern(
    lists: Sequence[str], layers: nn.ModuleList, layer_types: Sequence[str] | None
) -> Pattern | None:
    """The pattern with the fewest traced layers. Layer 0 never repeats, as its input differs."""
    numbers: dict[object, int] = {}
    kinds = [
        numbers.setdefault((layer_types and layer_types[index], _kind_of(layer)), index)
        for index, layer in enumerate(layers)
    ]
    best, count = None, len(kinds)
    for period in range(1, count // 2 + 1):
        if best and period >= best.traced:
            break
        unlike = (at for at in range(count - period - 1, 0, -1) if kinds[at] != kinds[at + period])
        first = next(unlike, 0) + 1
        pattern = Pattern(tuple(lists), first + (count - first) % period, period, count)
        if pattern.traced < (best.traced if best else count):
            best = pattern
    return best
