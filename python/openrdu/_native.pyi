"""The runtime's `Session`. Bad input raises `openrdu.Error`.

Tensors are contiguous DLPack capsules or NumPy arrays on the CPU. An empty graph name means the
first graph, and an empty list of section types means all.
"""

from collections.abc import Callable, Sequence

DEFAULT_ARCH: str
MOST_CHIPS: int

def format_seconds(seconds: float) -> str: ...
def format_joules(joules: float) -> str: ...
def format_bytes(count: float) -> str: ...

class DeviceTensor:
    name: str
    shape: list[int]
    dtype: str

class Resident:
    tensor: DeviceTensor
    aliases: list[str]
    updated: bool

class Graph:
    name: str
    inputs: list[DeviceTensor]
    outputs: list[DeviceTensor]
    side_outputs: list[DeviceTensor]

class Replication:
    """`sum` replaces the FP32 numbers in its argument by their sums over all replicas."""

    replicas: int
    def __init__(
        self,
        replicas: int,
        reduce_on_rdu: bool = False,
        rank: int = 0,
        sum: Callable[[bytearray], None] | None = None,
    ) -> None: ...

class Program:
    arch: str
    tiles: int
    chips: int
    min_replicas: int
    residents: list[Resident]
    graphs: list[Graph]
    def check_replication(self, replication: Replication, /) -> None: ...

def arch_name(name_or_file: str, /) -> str: ...
def describe_chip(name_or_file: str, overrides: list[str], /) -> tuple[str, str]:
    """What `sn-compile` prints for `--print-arch` and for `--print-cost`."""

def inference_error_json(name_or_file: str, overrides: list[str], /) -> str:
    """A report's `expected_error`, for a language model as `openrdu plan` times it."""

def main_bound(report_json: str, /) -> str:
    """What bounds the largest part of the step's time."""

def with_type(bits: object, name: str, /) -> object:
    """The memory of an array of integers, as a tensor of the type of this name."""

class Profile:
    def reports_json(self) -> list[str]:
        """The sum of the steps, for each kind of chip and each number of chips and tiles."""

class Session:
    program: Program
    def __init__(
        self,
        pef: str,
        threads: int,
        timing_only: bool,
        arch_overrides: Sequence[str],
        borrows_residents: bool = False,
    ) -> None: ...
    def run(
        self,
        inputs: Sequence[object],
        types: Sequence[str],
        graph: str,
        replication: Replication | None = None,
    ) -> None:
        """Borrows the inputs and releases the GIL. Signal handlers run on the way."""
    def call(
        self,
        inputs: Sequence[object],
        names: Sequence[str],
        residents: Sequence[object],
        outputs: Sequence[object],
        /,
    ) -> None:
        """A step that works in the named residents, fills the outputs, and keeps nothing."""
    def add_step(
        self,
        profile: Profile,
        types: Sequence[str],
        graph: str,
        replication: Replication | None,
        host_seconds: float,
        is_backward: bool,
    ) -> None: ...
    def read_output(self, name: str, into: object, graph: str, /) -> None: ...
    def read_resident(self, name: str, into: object, /) -> None: ...
    def write_resident(self, name: str, tensor: object, /) -> None: ...
    def set_expert_load(self, load: str, /) -> None: ...
    def expert_load(self, graph: str, /) -> str: ...
    def set_extent(self, name: str, value: int | list[int], /) -> None: ...
    def set_hyperparameter(self, key: str, value: float, /) -> None: ...
    def save_state(self, path: str, /) -> None: ...
    def load_state(self, path: str, /) -> None: ...
    def enable_replay(self, memory: str, /) -> None:
        """Each replay is a warning of the logger `openrdu`."""
    def inject_error(self, memory: str, step: int, /) -> None: ...
    def section_table(self, types: Sequence[str], graph: str, /) -> str: ...
    def scaling_table(self, types: Sequence[str], replication: Replication, /) -> str: ...
    def report_json(
        self, types: Sequence[str], graph: str, replication: Replication | None = None
    ) -> str: ...

class Server:
    """Its arguments have the attributes of the classes in `openrdu.serving`."""

    def __init__(
        self,
        arch: str,
        overrides: list[str],
        models: Sequence[object],
        requests: Sequence[object],
        chips: int,
        cache_bytes: float | None,
        is_exact: bool,
        /,
    ) -> None: ...
    @property
    def is_in_hbm(self) -> bool: ...
    def replay(self, policy: object, requests: Sequence[object] | None = None, /) -> Replay: ...
    def check(self, model: int, /) -> tuple[float | None, float | None]:
        """The relative error of one interpolated prompt, and of one decode step."""

class Replay:
    def summary_json(self, ttft: float | None, tpot: float | None, percentile: float, /) -> str: ...
    def course_json(self) -> str: ...
    def requests_csv(self) -> str: ...
    def trace_json(self) -> str: ...
