"""Reads the HDF5 files of `openrdu data-prep`, and of SambaNova's generative_data_prep."""

import bisect
import itertools
import os
import re
from pathlib import Path
from typing import Any

import h5py
import torch
from torch import Tensor
from torch.utils.data import Dataset

from openrdu.dataprep import layout
from openrdu.dataprep.layout import TokenType
from openrdu.errors import Error, check_version
from openrdu.files import PathLike

__all__ = ["TokenDataset", "TokenType"]

_MOST_OPEN_FILES = 256
# For each open array. Rows read in order then decompress a chunk once.
_CACHE_BYTES = 1 << 18


def _find_files(path: Path, split: str) -> list[Path]:
    if not path.exists():
        raise Error(f"{path} does not exist; give what `openrdu data-prep` wrote")
    if not path.is_dir():
        return [path]
    files = sorted(path.glob(f"{split}*.hdf5"), key=layout.natural_order)
    if not files:
        raise Error(f"{path} has no {split}*.hdf5 files; `openrdu data-prep pipeline` writes them")
    counts = {int(m[1]) for file in files if (m := re.search(r"_of_([0-9]+)$", file.stem))}
    if counts - {len(files)}:
        raise Error(
            f"{path} has {len(files)} {split} files, but their names speak of "
            f"{' and '.join(map(str, sorted(counts)))}; copy or prepare the folder again"
        )
    return files


def _shape_of(path: Path, names: list[str]) -> tuple[int, int]:
    try:
        with h5py.File(path, "r") as file:
            check_version(path, file.attrs.get(layout.VERSION_KEY, 1), layout.VERSION)
            for name in names:
                array = file.get(name)
                if not isinstance(array, h5py.Dataset):
                    raise Error(f"{path} has no array {name!r}; prepare the data again")
                if array.ndim != 2 or array.dtype.kind not in "iu":
                    raise Error(f"{path}: {name!r} is not a matrix of integers")
                if array.shape != file[names[0]].shape:
                    raise Error(f"{path}: {name!r} and {names[0]!r} differ in shape")
            rows, length = file[names[0]].shape
            return rows, length
    except OSError as error:
        raise Error(f"cannot read {path} as an HDF5 file: {error}") from error


class TokenDataset(Dataset[tuple[Tensor, ...]]):
    """The sequences of one HDF5 file, or of a folder's `train` or `dev` files, read on demand.

    An item is `(input_ids, token_type_ids)`, two int64 tensors of `sequence_length` elements. With
    `categories`, `category_ids` is a third. A `DataLoader` may read from several workers.
    """

    def __init__(self, path: PathLike, split: str = "train", *, categories: bool = False) -> None:
        self._names = layout.array_names(categories=categories)
        self._files = [file.absolute() for file in _find_files(Path(path), split)]
        shapes = [_shape_of(file, self._names) for file in self._files]
        self.sequence_length = shapes[0][1]
        for file, (_, length) in zip(self._files, shapes, strict=True):
            if length != self.sequence_length:
                raise Error(
                    f"{file} has sequences of {length} tokens, and {self._files[0].name} of "
                    f"{self.sequence_length}; keep each prepared data set in a folder of its own"
                )
        self._starts = [0, *itertools.accumulate(rows for rows, _ in shapes)]
        self._open: dict[int, list[h5py.Dataset]] = {}
        self._opener = os.getpid()

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        position = range(len(self))[index]
        number = bisect.bisect_right(self._starts, position) - 1
        row = position - self._starts[number]
        try:
            return tuple(torch.from_numpy(a[row].astype("int64")) for a in self._arrays(number))
        except OSError as error:
            raise Error(f"cannot read row {row} of {self._files[number]}: {error}") from error

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": {}}

    def _arrays(self, number: int) -> list[h5py.Dataset]:
        # HDF5's handles do not survive a fork.
        if self._opener != os.getpid():
            self._open, self._opener = {}, os.getpid()
        if number not in self._open:
            if len(self._open) == _MOST_OPEN_FILES:
                del self._open[next(iter(self._open))]
            file = h5py.File(self._files[number], "r", rdcc_nbytes=_CACHE_BYTES)
            self._open[number] = [file[name] for name in self._names]
        return self._open[number]
