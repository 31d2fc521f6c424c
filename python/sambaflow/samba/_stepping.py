"""A call of `session.run`, for the model and the optimizers as they are at that moment."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Size, Tensor

from openrdu import Error, Program, _native
from sambaflow.samba._copies import Copies
from sambaflow.samba._dropout import Dropout, match_rates
from sambaflow.samba._evaluating import Evaluator
from sambaflow.samba._gradients import GRADIENT, Gradients, host_gradient
from sambaflow.samba._host_optimizers import HostOptimizers
from sambaflow.samba._hyperparameters import Hyperparameters, as_numbers
from sambaflow.samba._loading import (
    compiled_optimizers,
    optimizer_differences,
    trainable_as_compiled,
)
from sambaflow.samba._losses import Losses, find_losses
from sambaflow.samba._optimizer_state import OptimizerState
from sambaflow.samba._passes import Passes
from sambaflow.samba._trace import Trace
from sambaflow.samba._training import Optimizers
from sambaflow.samba._watch import Snapshot, Watch

_UPDATE_SECTIONS = ("gradnorm", "opt")
_SECTIONS = ("fwd", "bckwd", *_UPDATE_SECTIONS)
_MOST_VARIANTS_KEPT = 4


@dataclass
class _Variant:
    """The model in one state, such as evaluation."""

    trace: Trace
    differences: list[str]
    dropouts: Mapping[str, Dropout]
    draws_besides: bool
    evaluator: Evaluator | None = None
    resized: dict[tuple[Size, ...], Evaluator] = field(default_factory=dict)


class _Call(NamedTuple):
    inputs: Sequence[Tensor]
    hyperparameters: Mapping[str, float]
    replication: _native.Replication | None


class Stepper:
    def __init__(
        self,
        program: Program,
        trace: Trace,
        optimizers: Optimizers,
        metadata: Mapping[str, Any],
        is_inference: bool,
    ) -> None:
        training = metadata["training"]
        self._program = self.last_program = program
        self._metadata = metadata
        self._model = trace.model
        self._parameters = dict(trace.model.named_parameters())
        self._optimizers = optimizers
        self._compiled_optimizers = compiled_optimizers(metadata)
        listed = {name for each in self._compiled_optimizers for name in each["parameters"]}
        self._frozen = [name for name in metadata["frozen"] if name in listed]
        self._is_inference = is_inference or not training
        self._watch = Watch(trace, program.residents)
        self.weights = Copies(program, self._watch.residents, self._watch.tensors)
        self.gradients = Gradients(program, bool(self._compiled_optimizers))
        self.optimizer_state = OptimizerState(program, optimizers, self._compiled_optimizers)
        self._hyperparameters = Hyperparameters(program, self._compiled_optimizers)
        self._passes = Passes(program, dict(trace.model.named_buffers()), bool(training))
        self.losses = Losses([])
        if training and not metadata["losses_were_named"]:
            found = find_losses(trace)
            self.losses = found if found.positions == training["seeded_outputs"] else self.losses
        self._as_loaded = self._watch.snapshot()
        self._current = self._as_loaded, self._variant_of(trace, [])
        self._variants: dict[Snapshot, _Variant] = dict([self._current])
        self._host_gradients: dict[str, tuple[Tensor, int]] = {}
        self._last_call = _Call((), {}, None)
        self._hidden_gradients: set[str] = set()
        self._host_optimizers = HostOptimizers(
            self._parameters, optimizers, self.weights, self.gradients, metadata
        )

    def attach(self) -> contextlib.ExitStack:
        """Ties the model and all optimizers to the device, until the result is closed."""
        hooks = contextlib.ExitStack()
        self._host_optimizers.attach(hooks)
        for handle in self.optimizer_state.attach() + self.weights.attach(self._model):
            hooks.enter_context(handle)
        for optimizer in self._optimizers.all:
            hooks.enter_context(optimizer.register_step_pre_hook(self._step_optimizer))
            hooks.enter_context(optimizer.register_step_post_hook(self._show_gradients))
        return hooks

    def adopt_parameters(self) -> None:
        """The parameters that the model has now take the places of the traced ones."""
        now = self._model.named_parameters()
        self._parameters.update({name: x for name, x in now if name in self._parameters})

    def choose_sections(self, wanted: Sequence[str]) -> list[str]:
        """The section types in running order. By default all, or for inference only `fwd`."""
        for name in set(wanted).difference(_SECTIONS):
            raise Error(f"{name!r} is no section type; choose among {', '.join(_SECTIONS)}")
        usual = _SECTIONS[:1] if self._is_inference else _SECTIONS
        return [name for name in _SECTIONS if name in (wanted or usual)]

    def run(
        self,
        inputs: Sequence[Tensor],
        sections: Sequence[str],
        hyperparameters: Mapping[str, Any],
        replication: _native.Replication | None,
    ) -> None:
        given = as_numbers(hyperparameters)
        if self._program.timing_only:
            self._program.run(inputs, sections, _replication=replication)
            return
        self._hyperparameters.check_keys(given)
        self._last_call = _Call(inputs, given, replication)
        passes = [name for name in sections if name == "fwd"]
        passes += [name for name in sections if name == "bckwd" and self._metadata["training"]]
        update = [n for n in sections if n in _UPDATE_SECTIONS and self._compiled_optimizers]
        if update:
            self._prepare_update(given)
        if "bckwd" in passes:
            written = self.gradients.assigned
            self.losses.check([i for i in self.losses.positions if f"seed/{i}" in written])
        draws = False
        if "fwd" in passes:
            variant = self._variant_now()
            rates, unmatched = self._match_rates(variant, given.get("p"))
            if variant.differences or unmatched:
                self._evaluate(variant, variant.differences or unmatched, passes + update)
                return
            draws = self._hyperparameters.set_for_forward(rates, given) or variant.draws_besides

        self.last_program = self._program
        self.weights.changes += 1
        wanted = [name for name, each in self._parameters.items() if each.requires_grad]
        computed = [
            GRADIENT + name for name in wanted if GRADIENT + name in self._program.residents
        ]
        if "bckwd" in passes and "opt" in update and self._is_plain_step(wanted):
            self._passes.run(inputs, passes + update, replication, draws)
            self.weights.note_update(self.optimizer_state.trained)
            self.gradients.spend(computed)
            return
        if passes:
            self._passes.run(inputs, passes, replication, draws)
        if "bckwd" in passes:
            self.gradients.collect(computed)
            self.weights.trains_on_host = True
            self._note_host_gradients()
        if update:
            self._update(update)

    def run_resized(self, inputs: Sequence[Tensor], sections: Sequence[str]) -> None:
        """A step at other sizes of the dynamic dimensions, each of which is compiled once."""
        if sections != ["fwd"]:
            raise Error(
                "only a forward pass can run at other sizes than those that were traced; give "
                'section_types=["fwd"], or pad the inputs'
            )
        variant, shapes = self._variant_now(), tuple(tensor.shape for tensor in inputs)
        if shapes not in variant.resized:
            trace = self._watch.trace_again(inputs)
            variant.resized[shapes] = self._evaluator_of(trace, is_resized=True)
        self._run_beside(variant.resized[shapes], inputs)

    @contextlib.contextmanager
    def on_trial(self) -> Iterator[None]:
        """For a step that is only timed, so that it does not matter which loss is meant."""
        losses, self.losses = self.losses, Losses([])
        try:
            yield
        finally:
            self.losses = losses

    def _step_optimizer(self, _optimizer: object, args: Any, kwargs: Any) -> None:
        """Before `optimizer.step()`: the device does the update, unless `session.run` has."""
        if any(args[1:]) or kwargs.get("closure"):
            raise Error("an optimizer on the RDU takes no closure; call session.run in its place")
        is_of_host = any(host_gradient(each) is not None for each in self._parameters.values())
        if self.gradients.are_waiting and is_of_host and not self._host_gradients:
            # The CPU has run a backward pass since, so this step is the CPU's.
            return
        if self.gradients.are_waiting:
            if is_of_host or len(self._optimizers.all) > 1:
                raise Error(
                    "optimizer.step() is ambiguous beside other optimizers, or beside gradients "
                    'from the CPU; update on the RDU with session.run(section_types=["opt"])'
                )
            self.weights.follow_host()
            self._prepare_update(self._last_call.hyperparameters)
            self._update(_UPDATE_SECTIONS)
        # PyTorch's own step comes next, and must find nothing to do.
        self._hidden_gradients = self.gradients.spent
        self.gradients.spend(())

    def _show_gradients(self, *_: object) -> None:
        self.gradients.spent |= self._hidden_gradients
        self._hidden_gradients = set()

    def _is_plain_step(self, wanted: Sequence[str]) -> bool:
        state = self.optimizer_state
        are_all_wanted = not state.trained.keys() - wanted
        return are_all_wanted and state.is_in_step and not self.gradients.are_waiting

    def _prepare_update(self, given: Mapping[str, float]) -> None:
        groups = self._optimizers.describe()
        differences = optimizer_differences(groups, self._model, self._compiled_optimizers) or [
            f"{name!r} requires a gradient here, but is frozen in the PEF"
            for name in self._frozen
            if self._parameters[name].requires_grad
        ]
        if differences:
            raise self._misfit(differences)
        self._hyperparameters.set_for_update(groups, given)
        self._host_optimizers.note_update()
        self.optimizer_state.follow_host()
        self.optimizer_state.follow_momentum(self._hyperparameters.has_momentum)
        for optimizer in self._optimizers.all:
            # Otherwise a scheduler warns that it has stepped before the optimizer.
            vars(optimizer)["_opt_called"] = True

    def _update(self, sections: Sequence[str]) -> None:
        self._check_host_gradients()
        inputs, _, replication = self._last_call
        trained = self.optimizer_state.trained
        present = self.gradients.hand_over([GRADIENT + name for name in trained])
        if "opt" not in sections:
            self._passes.run(inputs, sections, replication)
            return
        updated = {name.removeprefix(GRADIENT) for name in present}
        self.optimizer_state.update(
            updated, lambda: self._passes.run(inputs, sections, replication)
        )
        self.weights.note_update(updated)
        self.weights.changes += 1
        self.gradients.spend(present)

    def _note_host_gradients(self) -> None:
        """Where the CPU has run a backward pass, `.grad` is its gradient and not the device's."""
        own = {name: host_gradient(each) for name, each in self._parameters.items()}
        self._host_gradients = {name: (x, x._version) for name, x in own.items() if x is not None}

    def _check_host_gradients(self) -> None:
        noted, self._host_gradients = self._host_gradients, {}
        for name, (gradient, version) in noted.items():
            now = host_gradient(self._parameters[name])
            if now is not None and (now is not gradient or now._version != version):
                raise Error(
                    f"the .grad of {name!r} has changed, but it is from a backward pass on the "
                    "CPU, and the RDU's optimizer does not use it; call zero_grad() after that pass"
                )

    def _variant_of(self, trace: Trace, differences: list[str]) -> _Variant:
        dropouts = {} if self._is_inference else trace.dropouts()
        return _Variant(trace, differences, dropouts, trace.draws_besides_dropout())

    def _variant_now(self) -> _Variant:
        snapshot = self._watch.snapshot()
        if snapshot is self._current[0]:
            return self._current[1]
        if snapshot.hooks - self._as_loaded.hooks:
            raise self._misfit(["a hook was added after trace_graph, and would never be called"])
        variant = self._variants.pop(snapshot, None)
        if variant is None:
            with trainable_as_compiled(self._model, self._program, self._metadata):
                trace = self._watch.trace_again()
            variant = self._variant_of(trace, trace.differences(self._metadata["signature"]))
            # The new trace may have read more attributes.
            snapshot = self._watch.snapshot()
        if variant is not self._current[1] and not variant.differences:
            self._write_constants(variant.trace)
        # The variants are in the order of their last use, so the stalest goes first.
        self._variants[snapshot] = variant
        if len(self._variants) > _MOST_VARIANTS_KEPT:
            del self._variants[next(iter(self._variants))]
        self._current = snapshot, variant
        return variant

    def _write_constants(self, trace: Trace) -> None:
        """Writes the constants that `forward` makes, whose values are not in the signature."""
        followed = set(self._watch.residents.values())
        for name, value in trace.constants().items():
            if name in self._program.residents and name not in followed:
                self.weights.write(name, value)

    def _match_rates(
        self, variant: _Variant, override: float | None
    ) -> tuple[dict[float, float], list[str]]:
        if (compiled := self._metadata["dropout"]) is not None:
            return match_rates(variant.dropouts, compiled, override)
        # The PEF does not say where its rates belong, so they change all at once.
        rate = override if variant.dropouts else 0.0
        if rate is None:
            return {}, []
        return dict.fromkeys(self._hyperparameters.compiled_rates(), rate), []

    def _evaluate(self, variant: _Variant, differences: list[str], sections: list[str]) -> None:
        inputs, given, _ = self._last_call
        snapshot = self._watch.snapshot()
        is_of_mode = not variant.differences or snapshot.modes != self._as_loaded.modes
        overrides = any(given.get("p", x.rate) != x.rate for x in variant.dropouts.values())
        if sections != ["fwd"] or not is_of_mode or overrides:
            raise self._misfit(differences, snapshot.changes_since(self._as_loaded))
        if variant.evaluator is None:
            variant.evaluator = self._evaluator_of(variant.trace)
        self._run_beside(variant.evaluator, inputs)

    def _evaluator_of(self, trace: Trace, is_resized: bool = False) -> Evaluator:
        if self._is_inference:
            trace.turn_dropout_off()
        return Evaluator(trace, self.weights, self._metadata, self._watch.residents, is_resized)

    def _run_beside(self, evaluator: Evaluator, inputs: Sequence[Tensor]) -> None:
        evaluator.run(inputs)
        self.last_program = evaluator.program
        self._passes.forget()

    def _misfit(self, differences: Sequence[str], causes: Sequence[str] = ()) -> Error:
        return Error(
            f"{self._program.pef} does not fit the model or its optimizers as they are now; undo "
            "the change, as with model.train(), or compile again with it:\n  "
            + "\n  ".join([*causes, *differences[:1]])
        )
