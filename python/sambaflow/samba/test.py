"""Checks that a step still gives the very bits that it once gave."""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from openrdu import Error
from openrdu.errors import explained
from openrdu.memory import have_equal_bits
from openrdu.program import RANDOM_STATE
from sambaflow.logging import samba_logger
from sambaflow.samba._session import session
from sambaflow.samba._trace import weights_of
from sambaflow.samba.sambatensor import plain
from sambaflow.samba.utils.utils import save_checkpoint, trace_graph

_FORMAT = {"format": "openrdu-gold", "version": 1}


class TestWithGold:
    """Compares one step with the file that `--gold-file-path` names.

    With `inputs`, it calls `trace_graph` first. The file's format is OpenRDU's own.
    """

    __test__ = False  # The name would make pytest collect it.

    def __init__(
        self,
        args: argparse.Namespace,
        name: str,
        model: nn.Module,
        inputs: Any = None,
        optimizer: Any = None,
    ) -> None:
        if not getattr(args, "gold_file_path", None):
            raise Error("TestWithGold needs --gold-file-path, to record a step or to compare one")
        if inputs is not None:
            trace_graph(model, inputs, optimizer, pef=args.pef)
        self._name, self._model = name, model
        self._path = Path(args.gold_file_path)

    def test(self) -> None:
        """Repeats the recorded step, from its weights and on its inputs.

        Raises `AssertionError` if any bit of an output or of an updated weight differs. If the file
        does not exist yet, a step is recorded in it, and a warning says so.
        """
        if not self._path.exists():
            self._record()
            return
        gold = self._read()
        loaded, weights = session.loaded, self._weights()
        shapes = [{name: x.shape for name, x in each.items()} for each in (weights, gold["before"])]
        if shapes[0] != shapes[1]:
            raise Error(f"{self._path} is of another model; remove it to record this one")
        write = loaded.weight_writer(self._model)
        for name, weight in weights_of(self._model).items():
            if name in weights:
                write(weight, gold["before"][name])
        if RANDOM_STATE in weights:
            loaded.program.write(RANDOM_STATE, gold["before"][RANDOM_STATE])
        results = self._step(gold["inputs"])
        changed = [
            name
            for name, expected in gold["after"].items()
            if name not in results or not have_equal_bits(results[name], expected)
        ]
        if changed:
            raise AssertionError(f"{self._name} differs from {self._path} in {', '.join(changed)}")
        samba_logger.info(f"{self._name} equals {self._path} bit for bit")

    def _weights(self) -> dict[str, Tensor]:
        residents = session.loaded.program.residents
        names = [name for name in (*weights_of(self._model), RANDOM_STATE) if name in residents]
        return dict(zip(names, map(plain, session.get_tensors_by_name(names)), strict=True))

    def _step(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        outputs = {f"output {i}": plain(x) for i, x in enumerate(session.run(inputs))}
        return outputs | self._weights()

    def _record(self) -> None:
        inputs = [plain(tensor).detach().clone() for tensor in session.loaded.inputs]
        gold = {"inputs": inputs, "before": self._weights()}
        save_checkpoint(_FORMAT | gold | {"after": self._step(inputs)}, self._path)
        samba_logger.warning(f"{self._path} did not exist: a step is recorded, and none compared")

    def _read(self) -> dict[str, Any]:
        with explained(f"{self._path} is no gold file of OpenRDU's; remove it to record one"):
            gold: dict[str, Any] = torch.load(self._path, "cpu", weights_only=True)
        if not isinstance(gold, dict) or any(gold.get(key) != x for key, x in _FORMAT.items()):
            raise Error(f"{self._path} is no gold file of this OpenRDU's; remove it to record one")
        return gold
