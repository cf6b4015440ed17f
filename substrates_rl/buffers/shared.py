"""Named arrays in one block of memory that worker processes share."""

import mmap
import os
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from substrates_rl._util import files
from substrates_rl.specs import ArraySpec, array_bytes

_ALIGNMENT = 64


class SharedArrays:
    """Zeroed arrays in an anonymous file, which is freed when its last process exits.

    A pickled copy maps the same memory, in a process that has inherited `descriptor`.
    """

    def __init__(self, specs: Mapping[str, ArraySpec], descriptor: int | None = None) -> None:
        self.specs = dict(specs)
        sizes = [-(-array_bytes(spec) // _ALIGNMENT) * _ALIGNMENT for spec in specs.values()]
        size = sum(sizes) + _ALIGNMENT
        if descriptor is None:
            descriptor = files.nameless_file()
            weakref.finalize(self, os.close, descriptor)
            os.ftruncate(descriptor, size)
        self.descriptor = descriptor
        memory = mmap.mmap(descriptor, size)
        offsets = np.cumsum([0, *sizes]).tolist()
        self._arrays: dict[str, np.ndarray] = {
            name: np.ndarray(spec.shape, spec.dtype, memory, offset)
            for (name, spec), offset in zip(specs.items(), offsets, strict=False)
        }

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedArrays, (self.specs, self.descriptor)
