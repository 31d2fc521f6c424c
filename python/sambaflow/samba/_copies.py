"""Keeps the host's and the device's weights in step, where it is clear which is meant."""

import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from openrdu import Error, Program
from openrdu.memory import as_bytes
from sambaflow.logging import samba_logger
from sambaflow.samba._gradients import host_gradient
from sambaflow.samba._values import version_of
from sambaflow.samba._weights import DeviceWeights


class DeviceHook(partial[None]):
    """A hook of this package, which is no part of the model."""


def _reduce_hooks(table: Mapping[int, Any], _protocol: int) -> Any:
    kept = [(key, hook) for key, hook in table.items() if not isinstance(hook, DeviceHook)]
    return OrderedDict, (), None, None, iter(kept)


def _add_hook(module: nn.Module, kind: str, hook: DeviceHook) -> RemovableHandle:
    """Copies and pickles of the module leave the hook out."""
    table = vars(module)[kind]
    table.__reduce_ex__ = partial(_reduce_hooks, table)
    handle = RemovableHandle(table)
    table[handle.id] = hook
    return handle


@dataclass(eq=False)
class _Weight:
    """A resident, and the host's tensor as it was when the two were last equal."""

    name: str
    tensor: Tensor
    paths: list[str] = field(default_factory=list)
    stamp: tuple[int, ...] = ()
    data: Tensor | None = None
    """What `.data` gives. It counts its versions apart from the tensor."""
    checksum: int | None = None
    """A buffer's checksum on the device, where any forward pass may write to it."""
    is_loaded: bool = False
    """Whether `load_state_dict` has written to the host's tensor."""
    is_apart: bool = False
    """Whether running the model on the CPU has changed the host's tensor."""

    def stamp_now(self) -> tuple[int, ...]:
        through_data = 0 if self.data is None else version_of(self.data)
        return version_of(self.tensor), self.tensor.data_ptr(), through_data


class Copies(DeviceWeights):
    """Weights that follow the app's writes. `paths` has the resident of each found tensor."""

    def __init__(
        self,
        program: Program,
        paths: Mapping[str, str],
        find_tensors: Callable[[], Mapping[str, Tensor]],
    ) -> None:
        super().__init__(program)
        self._find_tensors = find_tensors
        self._tensors = find_tensors()
        self._weights: dict[str, _Weight] = {}
        self._updated: set[str] = set()
        self._changes_pulled = self.changes
        self._written_before_call: list[_Weight] = []
        self.trains_on_host = False
        """Whether gradients have gone to the host since the device's last update."""
        for path, alias in () if program.timing_only else paths.items():
            name = program.residents[alias].name
            weight = self._weights.setdefault(name, _Weight(name, self._tensors[path]))
            weight.paths.append(path)
            self._settle(weight)

    def attach(self, model: nn.Module) -> list[RemovableHandle]:
        by_path = {path: each for each in self._weights.values() for path in each.paths}
        hooks = [
            (model, "_forward_pre_hooks", DeviceHook(self._before_call)),
            (model, "_forward_hooks", DeviceHook(self._after_call)),
        ]
        for path, module in model.named_modules():
            paths = {n: f"{path}.{n}" if path else n for n in module._parameters | module._buffers}
            if own := {key: by_path[each] for key, each in paths.items() if each in by_path}:
                hooks += (
                    (module, "_state_dict_pre_hooks", DeviceHook(self._before_saving)),
                    (module, "_load_state_dict_pre_hooks", DeviceHook(self._before_loading, own)),
                )
        return [_add_hook(*each) for each in hooks]

    def write(self, name: str, host: Tensor) -> None:
        super().write(name, host)
        if weight := self._weight(name):
            if self._is_own(weight, host):
                self._settle(weight)
            else:
                self._updated.add(weight.name)

    def fetch(self, name: str, host: Tensor) -> None:
        weight = self._weight(name)
        if weight is None or not self._is_own(weight, host):
            super().fetch(name, host)
            return
        if self._is_written(weight) and self._is_for_device(weight):
            if self.trains_on_host:
                self.write(name, host)
                return
            samba_logger.warning(
                "a copy from the RDU replaces what was written to the host's weights; to keep "
                "such a write, call samba.session.to_rdu(model) after it",
                log_limit=1,
            )
        super().fetch(name, host)
        self._settle(weight)

    def note_update(self, names: Iterable[str]) -> None:
        """Notes that the device has changed these weights."""
        self._updated.update(self.program.residents[name].name for name in names)
        self.trains_on_host = False

    def note_cpu_gradient(self, name: str) -> None:
        """Call before a CPU gradient is dropped: it alone shows that the CPU trained a weight."""
        if (weight := self._weight(name)) and self._is_written(weight):
            weight.is_apart |= not weight.is_loaded

    def watch_data(self, name: str, data: Tensor) -> Tensor:
        """Stands in for a parameter's `.data`, so that writes to it are seen."""
        weight = self._weight(name)
        if weight is None or not data.is_set_to(weight.tensor):
            return data
        if weight.data is not None and not data.is_set_to(weight.data):
            weight.stamp, weight.data = (), None
        if weight.data is None:
            weight.data = data
        return weight.data.detach()

    def follow_host(self) -> None:
        """Gives the device what the app has written since host and device were last equal."""
        written = self._written()
        for weight in written:
            self._check(weight)
        for weight in written:
            if self._is_for_device(weight):
                self.write(weight.name, self._held(weight))
            else:
                self._set_apart(weight)
                samba_logger.warning(
                    "the host's weights have changed after a pass on the CPU, and the RDU goes on "
                    "with its own; to use the host's, call samba.session.to_rdu(model)",
                    log_limit=1,
                )

    def follow_device(self, names: Iterable[str]) -> None:
        """Gives the host those of the named weights that are newer on the device."""
        for weight in filter(None, map(self._weight, names)):
            if self._is_newer_on_device(weight):
                self.fetch(weight.name, weight.tensor)

    def _check(self, weight: _Weight) -> None:
        path, held = weight.paths[0], self._held(weight)
        if held is not weight.tensor and isinstance(weight.tensor, nn.Parameter):
            raise Error(
                f"the parameter {path!r} was replaced after trace_graph; call to_cpu before such a "
                "change, and after it call trace_graph again with a new optimizer"
            )
        if any(self._tensors.get(each, held) is not held for each in weight.paths):
            raise Error(f"{' and '.join(weight.paths)} are one tensor in the PEF; compile again")
        if self._is_of_cpu(weight) or self._is_for_device(weight):
            return
        # A pass on the CPU that went past the model's own call may have written to a buffer.
        if not any(host_gradient(each.tensor) is not None for each in self._weights.values()):
            raise Error(
                f"{path!r} was written on the host, but the RDU has changed it too; call "
                "samba.session.to_cpu(model) before the write, or to_rdu after it to discard the "
                "RDU's values"
            )

    def _weight(self, name: str) -> _Weight | None:
        return self._weights.get(self.program.residents[name].name)

    def _held(self, weight: _Weight) -> Tensor:
        """The tensor that the model now has for the weight. A new trace refuses another shape."""
        for path in weight.paths:
            held = self._tensors.get(path, weight.tensor)
            if held is not weight.tensor and held.shape == weight.tensor.shape:
                return held
        return weight.tensor

    def _is_own(self, weight: _Weight, host: Tensor) -> bool:
        if host.data_ptr() != self._held(weight).data_ptr():
            self._tensors = self._find_tensors()
        return host.data_ptr() == self._held(weight).data_ptr()

    def _is_written(self, weight: _Weight) -> bool:
        return weight.stamp != weight.stamp_now() or self._held(weight) is not weight.tensor

    def _written(self) -> list[_Weight]:
        self._tensors = self._find_tensors()
        return list(filter(self._is_written, self._weights.values()))

    def _is_of_cpu(self, weight: _Weight) -> bool:
        return weight.is_apart or host_gradient(weight.tensor) is not None

    def _is_for_device(self, weight: _Weight) -> bool:
        """Whether a write clearly means the device too."""
        return weight.is_loaded or not (self._is_of_cpu(weight) or self._is_newer_on_device(weight))

    def _is_newer_on_device(self, weight: _Weight) -> bool:
        return weight.name in self._updated or weight.checksum != self._checksum(weight)

    def _checksum(self, weight: _Weight) -> int | None:
        if isinstance(weight.tensor, nn.Parameter) or weight.tensor.is_meta:
            return None
        return zlib.crc32(as_bytes(self.program.read(weight.name)).numpy().data)

    def _settle(self, weight: _Weight) -> None:
        weight.tensor = self._held(weight)
        weight.stamp, weight.checksum = weight.stamp_now(), self._checksum(weight)
        weight.is_loaded = weight.is_apart = False
        self._updated.discard(weight.name)

    def _set_apart(self, weight: _Weight) -> None:
        """Accepts that the host's tensor has values which the device is not to get."""
        weight.tensor, weight.is_apart = self._held(weight), True
        weight.stamp = weight.stamp_now()

    def _before_call(self, *_: object) -> None:
        if not torch.compiler.is_compiling():
            self._written_before_call = self._written()

    def _after_call(self, *_: object) -> None:
        """What a forward pass on the CPU does to its buffers stays there."""
        if not torch.compiler.is_compiling():
            for weight in set(self._written()).difference(self._written_before_call):
                self._set_apart(weight)

    def _before_loading(
        self, own: Mapping[str, _Weight], state: Mapping[str, Any], prefix: str, *_: object
    ) -> None:
        for key, weight in own.items():
            weight.is_loaded |= getattr(state.get(prefix + key), "shape", 0) == weight.tensor.shape

    def _before_saving(self, *_: object) -> None:
        if self._changes_pulled == self.changes or torch.compiler.is_compiling():
            return
        self._changes_pulled = self.changes
        loaded = {each for each in self._written() if each.is_loaded}
        weights = [each for each in self._weights.values() if each not in loaded]
        behind = list(filter(self._is_newer_on_device, weights))
        if behind and (any(map(self._is_of_cpu, weights)) or any(map(self._is_written, behind))):
            samba_logger.warning(
                "state_dict() has the host's weights, which the CPU has worked on, and not the "
                "RDU's; for those, call samba.session.to_cpu(model) first",
                log_limit=1,
            )
        else:
            self.follow_device(each.name for each in behind)
