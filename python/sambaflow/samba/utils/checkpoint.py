"""Checkpoints that go to the device without passing through the model."""

import json
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from openrdu import Error
from openrdu.errors import explained, first_few
from openrdu.files import PathLike
from openrdu.program import format_type
from sambaflow.samba._session import session
from sambaflow.samba._trace import weights_of

# As transformers names them, in the order in which it prefers them.
_FILES = ("model.safetensors", "pytorch_model.bin")


def _find_shards(folder: Path) -> list[Path]:
    for name in _FILES:
        if (index := folder / f"{name}.index.json").is_file():
            with explained(f"{index} is no index of shards"):
                files = set(json.loads(index.read_bytes())["weight_map"].values())
                return [folder / Path(each).name for each in sorted(files)]
        if (folder / name).is_file():
            return [folder / name]
    raise Error(
        f"{folder} has no {' or '.join(_FILES)}, and no index of their shards; name a folder that "
        "save_pretrained wrote"
    )


def _read_shard(path: Path) -> Iterator[tuple[str, Tensor]]:
    """One tensor at a time."""
    with explained(f"cannot read {path}"):
        if path.suffix == ".safetensors":
            from safetensors import safe_open

            with safe_open(path, "pt") as file:
                yield from ((name, file.get_tensor(name)) for name in file.keys())  # noqa: SIM118
        else:
            yield from torch.load(path, "cpu", weights_only=True, mmap=True).items()


def _saved_weights(model: nn.Module) -> dict[str, Tensor]:
    """The tensors of `state_dict`. Calling that would first fetch the device's values."""
    unsaved = {
        f"{path}.{name}" if path else name
        for path, module in model.named_modules(remove_duplicate=False)
        for name in module._non_persistent_buffers_set
    }
    return {name: weight for name, weight in weights_of(model).items() if name not in unsaved}


def load_sharded_checkpoint(
    model: nn.Module, folder: PathLike, strict: bool = True, ignore_dtype_mismatch: bool = False
) -> None:
    """After `trace_graph`, loads a Hugging Face checkpoint of one or more files onto the device.

    The model may be on the meta device. Its tensors on the host stay as they are until
    `session.to_cpu`. `strict` refuses a weight that only the model or only the checkpoint has.
    `ignore_dtype_mismatch` converts each weight to the model's type.
    """
    write = session.loaded.weight_writer(model)
    weights = _saved_weights(model)
    missing = {weight: name for name, weight in reversed(weights.items())}
    unexpected = []
    for shard in _find_shards(Path(folder)):
        for name, value in _read_shard(shard):
            if (weight := weights.get(name)) is None:
                unexpected.append(name)
                continue
            if value.shape != weight.shape or not (
                ignore_dtype_mismatch or value.dtype == weight.dtype
            ):
                cure = "; give ignore_dtype_mismatch=True" if value.shape == weight.shape else ""
                raise Error(
                    f"{shard}: {name} is {format_type(value.dtype, value.shape)}, but the model "
                    f"has {format_type(weight.dtype, weight.shape)}{cure}"
                )
            write(weight, value.to(weight.dtype))
            missing.pop(weight, None)
    # Some checkpoints hold buffers that today's model computes itself.
    computed = {name.rpartition(".")[2] for name, _ in model.named_buffers() if name not in weights}
    unexpected = [name for name in unexpected if name.rpartition(".")[2] not in computed]
    problems = [f"lacks {first_few(sorted(missing.values()))}"] if missing else []
    problems += [f"has {first_few(unexpected)}, which the model lacks"] if unexpected else []
    if strict and problems:
        raise Error(f"the checkpoint in {folder} {' and '.join(problems)}; it is of another model")
