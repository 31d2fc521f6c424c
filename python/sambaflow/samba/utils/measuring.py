"""The predicted speed of the traced model."""

import math
import time
from typing import Any

from torch import nn

from openrdu import Error
from openrdu.files import PathLike, write_json
from sambaflow.samba._ignored import note_ignored
from sambaflow.samba._loading import fits_chips
from sambaflow.samba._ranks.group import is_main_process
from sambaflow.samba._session import session


def _section_types(inference: bool) -> list[str]:
    return ["fwd"] if inference else []


def measure_performance(
    model: nn.Module,
    inputs: Any,
    batch_size: int,
    n_chips: int = 1,
    inference: bool = False,
    run_graph_only: bool = False,
    n_iterations: int = 100,
    json: PathLike | None = None,
    compiled_stats_json: PathLike | None = None,
    data_parallel: bool | None = None,
    reduce_on_rdu: bool | None = None,
    use_sambaloader: bool = False,
    min_duration: float | None = None,
) -> tuple[float, float]:
    """Prints and returns the predicted samples per second, and the seconds of all iterations.

    Every step takes the same time on an RDU, so only one is run, on the traced inputs. The time
    includes the transfers of inputs and outputs, unless `run_graph_only` is set. `json` names a
    file for the figures. The throughput is that of all replicas, and only rank 0 prints it.
    """
    if n_iterations < 1:
        raise Error(f"the number of iterations is {n_iterations}, but must be at least 1")
    program, replica = session.loaded.program, session.loaded.replica
    if not fits_chips(program, n_chips):
        raise Error(
            f"n_chips is {n_chips}, but {program.pef} is for {program.chips}; compile it with "
            f"--n-chips {n_chips}"
        )
    note_ignored(compiled_stats_json=compiled_stats_json, use_sambaloader=use_sambaloader)
    replicas = replica.count(data_parallel)
    replication = replica.replication(data_parallel, reduce_on_rdu)
    tensors = session.loaded.inputs
    # Spatial mapping multiplies the batch, and some apps size it by a flag of their own.
    batched = ((x, getattr(x, "batch_dim", None)) for x in tensors)
    batch_size = next((x.shape[dim] for x, dim in batched if dim is not None), batch_size)
    start = time.perf_counter()
    with session.loaded.stepper.on_trial():
        session.run(tensors, (), None, _section_types(inference), data_parallel, reduce_on_rdu)
    report = program.report(_section_types(inference), _replication=replication)
    host_seconds = time.perf_counter() - start

    step_seconds = report["seconds"] + (0 if run_graph_only else report["transfer_seconds"])
    if step_seconds == 0:
        raise Error("the model computes nothing, so it has no throughput")
    iterations = max(n_iterations, math.ceil((min_duration or 0) / step_seconds))
    latency, throughput = iterations * step_seconds, replicas * batch_size / step_seconds
    if not is_main_process():
        return throughput, latency
    print(
        f"Predicted for {program.arch}, at world size {replicas}; "
        "the throughput is that of all workers:"
    )
    print(
        f"e2e_latency: {latency:.6g} seconds, throughput: {throughput:.6g} samples/s, "
        f"measured over {iterations} iterations."
    )
    print(f"total duration: {latency:.6g} s (predicted)")
    print(f"This computer took {host_seconds:.3g} s to simulate one step.")
    if replication and "reduction" in report:
        print(program.session.scaling_table([], replication), end="")
    if json:
        predicted = {"e2e_latency": latency, "throughput": throughput, "step_seconds": step_seconds}
        run = {
            "version": 1,
            "batch_size": batch_size,
            "world_size": replicas,
            "iterations": iterations,
        }
        write_json(json, run | {"predicted": predicted, "host_seconds": host_seconds})
    return throughput, latency


def measure_sections(
    model: nn.Module | None = None,
    inputs: Any = None,
    num_sections: int | None = None,
    n_iterations: int | None = None,
    batch_size: int | None = None,
    data_parallel: bool | None = None,
    reduce_on_rdu: bool | None = None,
    json: PathLike | None = None,
    min_duration: float | None = None,
    inference: bool = False,
) -> dict[str, Any]:
    """Prints each section's predicted time. Returns the run report, and writes it to `json`.

    The report covers one step of the traced model, whatever `n_iterations` is.
    """
    if not isinstance(model, nn.Module | None):
        raise Error("measure_sections takes the model first; give inference= and json= by name")
    note_ignored(num_sections=num_sections)
    program = session.loaded.program
    replication = session.loaded.replica.replication(data_parallel, reduce_on_rdu)
    report = program.report(_section_types(inference), _replication=replication)
    if is_main_process():
        print(program.session.section_table(_section_types(inference), ""), end="")
        if json:
            write_json(json, report)
    return report
