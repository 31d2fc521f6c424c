"""`samba.session`: compiling, loading and running."""

import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from openrdu import Error, Program, _native
from openrdu.files import PathLike, write_json
from openrdu.flags import compiler_flags, last_value
from sambaflow.logging import samba_logger
from sambaflow.samba import _builtin_flags, _dynamic, _saved_trace, _source_lines, directives
from sambaflow.samba._compiling import training_config, write_pef
from sambaflow.samba._ignored import IgnoredAttribute, note_ignored
from sambaflow.samba._loaded import LoadedModel
from sambaflow.samba._loading import (
    arm_error_replay,
    check_fit,
    note_lost_digits,
    open_pef,
    trainable_as_compiled,
)
from sambaflow.samba._multigraph import LoadedGraphs, Multigraph
from sambaflow.samba._observing import Observer
from sambaflow.samba._ranks.group import group as ranks
from sambaflow.samba._ranks.replica import Replica
from sambaflow.samba._spatial import for_spatial_mapping
from sambaflow.samba._trace import Trace
from sambaflow.samba._training import Optimizers
from sambaflow.samba._weights import seed_device
from sambaflow.samba.conversion import last_converted
from sambaflow.samba.graph import FwdGraph
from sambaflow.samba.profiler import Profiler
from sambaflow.samba.sambatensor import SambaTensor

_NO_MODEL = "no model is on the device; call samba.utils.trace_graph first"


class _NothingToCopy(Error, AttributeError):
    """Apps that also run on the CPU catch `AttributeError` around `to_cpu`."""


class SambaSession:
    """The class of `samba.session`. It holds one traced model, or one multigraph, at a time."""

    tracing = IgnoredAttribute()
    dynamic_dims = _dynamic.dynamic_dims
    # Private names of the vendor's, which the Model Zoo uses.
    _add_directives = staticmethod(directives.add_directives)
    _context_directives = directives.open_directives

    def __init__(self) -> None:
        self.profiler = Profiler()
        self.rounds_to_bf16 = False
        self._args: dict[str, Any] = {}
        self._app_keys: frozenset[str] = frozenset()
        self._loaded: LoadedModel | None = None
        self._graphs: dict[str, FwdGraph] = {}
        self._loaded_graphs: LoadedGraphs | None = None
        self._section_types: list[str] = []
        self._replication: _native.Replication | None = None
        self._step_seconds: list[float] | None = None

    def use_arguments(self, args: dict[str, Any], app_keys: frozenset[str]) -> None:
        """Takes up parsed arguments. `app_keys` are the app's own, even if a flag has the name."""
        self._args, self._app_keys = args, app_keys
        _source_lines.note_modules_from_now_on()
        ours = self._settings(None)
        verbose = ours.get("verbose") or ours.get("debug")
        samba_logger.set_level(ours.get("log_level") or ("debug" if verbose else "info"))
        idle = [
            flag.names[-1]
            for flag in _builtin_flags.WITHOUT_EFFECT
            if flag.dest not in compiler_flags() and ours.get(flag.dest) not in flag.idle_values
        ]
        if idle:
            verb = "has" if len(idle) == 1 else "have"
            samba_logger.info(f"{', '.join(idle)} {verb} no effect in OpenRDU", log_limit=1)
        if ours.get("data_parallel") and ours.get("command") != "compile":
            ranks.join()

    def setup(self, args: Any) -> None:
        """Does for `CompileArgs` or `RunArgs` what `parse_app_args` does for a command line."""
        if not hasattr(args, "model_dump"):
            raise Error(f"session.setup takes CompileArgs or RunArgs, not {type(args).__name__}")
        values = args.model_dump()
        self.use_arguments(
            values | {"command": "run" if "pef" in values else "compile"}, frozenset()
        )

    def create_dynamic_dim(
        self, name: str, min: int, max: int, factor: int = 1
    ) -> _dynamic.DimInfo:
        """Adds to `dynamic_dims` a dimension that a tensor's `sized_dims` can name.

        Its sizes are the multiples of `factor` from `min` to `max`.
        """
        self.dynamic_dims[name] = _dynamic.DimInfo(name, min, max, factor)
        return self.dynamic_dims[name]

    def load_dynamic_dims_config(self, path: PathLike) -> None:
        """Creates the dynamic dimensions of a YAML or JSON file.

        The file maps each name to `min`, `max` and optionally `factor`.
        """
        self.dynamic_dims.update({dim.name: dim for dim in _dynamic.read_dims(path)})

    def use_static_functional(self) -> bool:
        """Whether the model is being traced, so that its tensors have no values."""
        return Observer.current is not None

    def add_aux_tensor(self, tensor: Tensor, name: str) -> None:
        """In `forward`, names a tensor for `get_tensors_by_name`.

        If the tensor depends on no input and no parameter, the host computes it once, during the
        trace. It then stays on the device under that name, and all graphs of a PEF share it.
        """
        if Observer.current:
            Observer.current.add_auxiliary(tensor, name)

    def is_valid_aux_tensor_name(self, name: str) -> bool:
        """Whether the trace has no auxiliary tensor of that name yet."""
        return bool(name) and not (Observer.current and name in Observer.current.auxiliary)

    def _settings(self, config_dict: Mapping[str, Any] | None) -> dict[str, Any]:
        _saved_trace.note_config(config_dict or {})
        merged = {**self._args, **(config_dict or {})}
        return {key: value for key, value in merged.items() if key not in self._app_keys}

    @property
    def loaded(self) -> LoadedModel:
        if self._loaded is None:
            raise Error(_NO_MODEL)
        return self._loaded

    @property
    def buffer_dict(self) -> dict[str, SambaTensor]:
        """The traced model's buffers, on the host's memory, by `sn_name`.

        Their `sn_data`, `cpu()` and `rdu()` reach the device, as those of parameters do.
        """
        return self.loaded.buffers()

    @property
    def optim_dict(self) -> dict[str, SambaTensor]:
        """The optimizers' state, by its names on the device, as tensors like `buffer_dict`'s."""
        return self.loaded.optimizer_tensors()

    def _traced_tensors(self) -> list[SambaTensor]:
        return self.loaded.traced_tensors()

    def compile(
        self,
        model: nn.Module,
        inputs: Any,
        optimizers: Any = None,
        name: str = "",
        app_dir: PathLike = "",
        config_dict: Mapping[str, Any] | None = None,
        pef_metadata: object = None,
        squeeze_bs_dim: bool = False,
        init_output_grads: bool = True,
        inference: bool | None = None,
        io_host_memory: bool = False,
        loss_indices: Sequence[int] | None = None,
    ) -> str:
        """Traces the model, writes `FOLDER/NAME/NAME.pef`, and returns that path.

        The flags come from the command line, and `config_dict` overrides them. Unless the PEF is
        for inference, it differentiates the outputs at `loss_indices`. The default is the outputs
        that are scalars or come from a loss operator, or all outputs if there is no such output.
        """
        note_ignored(app_dir=app_dir, squeeze_bs_dim=squeeze_bs_dim, io_host_memory=io_host_memory)
        note_ignored(init_output_grads=not init_output_grads)
        settings = self._settings(config_dict)
        with self.profiler.event("compile"):
            inputs = for_spatial_mapping(inputs, settings)
            training = None
            if not (settings.get("inference") if inference is None else inference):
                trace = Trace(model, inputs, training=True)
                training = training_config(trace, Optimizers(optimizers, model), loss_indices)
            if training is None:
                trace = Trace(model, inputs)
            app = {"name": name, "pef": pef_metadata}
            return str(write_pef(trace, training, settings, app, bool(loss_indices)))

    def load(
        self,
        model: nn.Module,
        inputs: Any,
        optimizers: Any,
        pef: PathLike | None,
        config_dict: Mapping[str, Any] | None = None,
    ) -> LoadedModel:
        """The part of `utils.trace_graph` that checks the PEF and makes it the session's."""
        settings = self._settings(config_dict)
        if not (pef := pef or settings.get("pef")):
            raise Error("no PEF is named; run the app's `compile`, then give its result as --pef")
        program, metadata = open_pef(os.fspath(pef), settings)
        trains, is_inference = metadata["training"] is not None, bool(settings.get("inference"))
        replica = Replica(program, trains, settings)
        with trainable_as_compiled(model, program, metadata):
            trace = Trace(model, for_spatial_mapping(inputs, metadata["flags"], program), trains)
        trained = Optimizers(None if is_inference and not trains else optimizers, model)
        check_fit(program, metadata, trace, trained, settings)
        note_lost_digits(program, trained, metadata)
        self._switch_to(program, metadata, settings)
        self._loaded = LoadedModel(program, trace, trained, replica, metadata, is_inference)
        last_converted[type(model)] = model
        self._replication = replica.replication()
        return self._loaded

    def _switch_to(
        self, program: Program, metadata: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> None:
        """Readies a program that fits the app, and lets go of the earlier one."""
        arm_error_replay(program, settings)
        if self._loaded is not None:
            self._loaded.release()
        self._loaded = self._loaded_graphs = self._replication = None
        self.rounds_to_bf16 = last_value(metadata["flags"].get("graphamp_preset")) != "mp0"

    def reseed(self) -> None:
        """Seeds the device's random numbers from PyTorch's seed. `utils.set_seed` calls this."""
        if loaded := self._loaded_graphs or self._loaded:
            seed_device(loaded.program)

    def add_graph(self, graph: FwdGraph) -> None:
        """Registers a graph for the next `compile_multigraph` or `init_multigraph_runtime`."""
        if graph.name in self._graphs:
            raise Error(f"a graph named {graph.name!r} is registered already")
        self._graphs[graph.name] = graph

    def _take_graphs(self) -> Multigraph:
        graphs, self._graphs = self._graphs, {}
        return Multigraph(list(graphs.values()))

    def compile_multigraph(
        self,
        name: str = "",
        app_dir: PathLike = "",
        config_dict: Mapping[str, Any] | None = None,
        pef_metadata: object = None,
        enable_hypersection: bool = True,
        inference: bool = True,
    ) -> str:
        """Like `compile`, for the registered graphs. Equal sections are always shared."""
        note_ignored(app_dir=app_dir, enable_hypersection=not enable_hypersection)
        if not inference:
            raise Error("a multigraph PEF is for inference only")
        with self.profiler.event("compile"):
            app = {"name": name, "pef": pef_metadata}
            return str(write_pef(self._take_graphs(), None, self._settings(config_dict), app))

    def init_multigraph_runtime(self, pef: PathLike, transfer_device: bool = True) -> None:
        """Loads the PEF, checks that it fits the registered graphs, and transfers their weights."""
        multigraph, settings = self._take_graphs(), self._settings(None)
        program, metadata = open_pef(os.fspath(pef), settings)
        check_fit(program, metadata, multigraph, None, settings)
        self._switch_to(program, metadata, settings)
        self._loaded_graphs = LoadedGraphs(program, multigraph)
        if transfer_device:
            self._loaded_graphs.transfer()

    def run(
        self,
        input_tensors: Any = (),
        output_tensors: Any = None,
        hyperparam_dict: Mapping[str, Any] | None = None,
        section_types: Sequence[str] | None = None,
        data_parallel: bool | None = None,
        reduce_on_rdu: bool | None = None,
        graph_name: str | None = None,
    ) -> tuple[SambaTensor, ...]:
        """Runs one step, and returns copies of `output_tensors`, by default of all outputs.

        `section_types` picks among `fwd`, `bckwd`, `gradnorm` and `opt`, in upper or lower case. A
        hyperparameter that is not in `hyperparam_dict` has the value that the optimizer or the
        model holds now. Ctrl-C ends the step with `KeyboardInterrupt`, and may leave it half done.

        With `data_parallel`, the ranks average their gradients after `bckwd`. `reduce_on_rdu` says
        whether the prediction has the RDUs do that, or the host. Both default to the flags of the
        command line.

        In a multigraph PEF, `graph_name` chooses the graph. Inputs that have a region may be left
        out, and outputs that have one are returned only if `output_tensors` names them.
        """
        if isinstance(section_types, str):
            section_types = [section_types]
        self._section_types = [name.lower() for name in section_types or ()]
        start = time.perf_counter()
        with torch._C.DisableTorchFunctionSubclass():
            if self._loaded_graphs:
                note_ignored(hyperparam_dict=any((hyperparam_dict or {}).values()))
                outputs = self._loaded_graphs.run(graph_name, input_tensors, output_tensors)
            else:
                loaded = self.loaded
                loaded.program.inputs(graph_name or "")  # Refuses an unknown graph.
                inputs = loaded.arrange_inputs(input_tensors)
                positions = loaded.output_positions(output_tensors)
                sections = self._section_types = loaded.stepper.choose_sections(self._section_types)
                self._replication = loaded.replica.replication(data_parallel, reduce_on_rdu)
                loaded.step(inputs, sections, hyperparam_dict or {}, self._replication)
                outputs = tuple(map(loaded.read_output, positions))
        self.profiler.record("session.run", start)
        if self._step_seconds is not None:
            self._step_seconds.append(time.perf_counter() - start)
        return outputs

    def to_cpu(self, model: nn.Module) -> None:
        """Copies the weights and buffers from the device to the model, or to a part of it."""
        if self._loaded is None:
            raise _NothingToCopy(_NO_MODEL)
        self._loaded.to_cpu(model)

    def to_rdu(self, model: nn.Module) -> None:
        """Copies the weights and buffers of the model, or of a part of it, to the device."""
        self.loaded.to_rdu(model)

    def to_device(self) -> None:
        """Makes the transfer that `transfer_device=False` left out.

        If `from_torch_model_` has since converted another model of the traced model's class, the
        weights come from that newer model.
        """
        if self._loaded_graphs:
            self._loaded_graphs.transfer()
            return
        latest = last_converted.get(type(self.loaded.model))
        self.loaded.transfer(None if latest is self.loaded.model else latest)

    def get_tensors_by_name(self, names: Sequence[str]) -> list[SambaTensor]:
        """Copies of outputs and weights on the device, by `sn_name` or `state_dict` name.

        To read an intermediate tensor, give it an `sn_name` in `forward`; the step then stores it.
        """
        if self._loaded_graphs:
            return list(map(self._loaded_graphs.read_named, names))
        return self.loaded.read_named(names)

    def disable_graphamp(self) -> contextlib.AbstractContextManager[None]:
        """Within this context, operators keep the model's own types under every preset."""
        return directives.disable_graphamp()

    def start_samba_profile(self) -> None:
        """Starts to record this computer's time in `profiler`'s events and in each step."""
        self.profiler.start_profile()

    def end_samba_profile(self, filename: PathLike = "samba_profile.json") -> None:
        """Writes the events as a trace that Perfetto opens."""
        self.profiler.finish(filename)

    def start_runtime_profile(self) -> None:
        """Starts to count steps for `end_runtime_profile`."""
        self._step_seconds = []

    def end_runtime_profile(self, path: PathLike | None = None) -> None:
        """Writes the report that `sntilestat` reads, by default `NAME.run.json` beside the PEF."""
        graphs = self._loaded_graphs
        program = (graphs or self.loaded).program
        path = path or Path(program.pef).with_suffix(".run.json")
        report = program.report(
            self._section_types, graphs.last_graph if graphs else "", _replication=self._replication
        )
        write_json(path, report | {"host_seconds": self._step_seconds or []})
        samba_logger.info(f"The runtime profile is in {path}")
        self._step_seconds = None


session = SambaSession()
