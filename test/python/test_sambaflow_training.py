"""Training through sambaflow follows the app's code, or refuses with the cure."""

import copy
import pickle
import types

import pytest
import torch
from torch import nn
from torch.nn import functional

from harness import assert_matches
from openrdu import Error, Program, _native
from openrdu.compiler import read_metadata
from sambaflow import samba
from sambaflow.logging import samba_logger
from sambaflow.samba import session, utils
from sambaflow.samba.utils.argparser import parse_app_args

PASSES = ["fwd", "bckwd"]


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.factor, None


class Model(nn.Module):
    def __init__(self, middle=nn.Tanh, losses=functional.mse_loss):
        super().__init__()
        self.first, self.middle, self.last = nn.Linear(4, 4), middle(), nn.Linear(4, 4)
        self.losses, self.factor = losses, -0.5

    def forward(self, x, y):
        return self.losses(self.last(self.middle(Scale.apply(self.first(x), self.factor))), y)


def batch():
    return torch.randn(8, 4), torch.randn(8, 4)


def adamw(model, **options):
    groups = [
        {"params": [model.first.weight, model.last.weight], "weight_decay": 0.1},
        {"params": [model.first.bias, model.last.bias], "weight_decay": 0},
    ]
    return samba.optim.AdamW(groups, lr=0.05, eps=1e-3, **options)


def sgd(model):
    return samba.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)


def compile_model(folder, model, make_optimizer, preset="mp0"):
    parse_app_args(["compile", f"--output-folder={folder}", f"--graphamp-preset={preset}"])
    return session.compile(model, batch(), make_optimizer(model))


class Pair:
    """A model on the device, and its twin in PyTorch."""

    def __init__(self, pef, make_optimizer, model=None, **options):
        parse_app_args(["run"])
        self.model = model or Model()
        self.twin = copy.deepcopy(self.model)
        self.optimizer, self.reference = make_optimizer(self.model), make_optimizer(self.twin)
        samba.from_torch_model_(self.model)
        self.outputs = utils.trace_graph(self.model, batch(), self.optimizer, pef=pef, **options)

    def passes(self):
        inputs = batch()
        session.run(inputs, section_types=PASSES)
        self.twin(*inputs).backward()
        return inputs

    def step(self, **options):
        inputs = batch()
        session.run(inputs, **options)
        self.twin(*inputs).backward()
        self.step_twin()

    def step_twin(self):
        self.reference.step()
        self.reference.zero_grad()

    def check(self):
        session.to_cpu(self.model)
        torch.testing.assert_close(self.model.state_dict(), self.twin.state_dict())


@pytest.fixture(scope="module")
def adamw_pef(tmp_path_factory):
    return compile_model(tmp_path_factory.mktemp("adamw"), Model(), adamw)


@pytest.fixture
def pair(adamw_pef):
    return Pair(adamw_pef, adamw)


def test_schedulers_and_edits_of_the_groups_take_effect(pair):
    optimizers = pair.optimizer, pair.reference
    schedules = [torch.optim.lr_scheduler.OneCycleLR(each, [0.1, 0.02], 9) for each in optimizers]
    for step in range(5):
        pair.step()
        pair.optimizer.step()
        pair.optimizer.zero_grad()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            schedule.step()
            optimizer.param_groups[0]["weight_decay"] = step / 4
    pair.check()


def test_weight_decay_of_a_step_spares_the_group_without(pair):
    pair.reference.param_groups[0]["weight_decay"] = 0.5
    pair.step(hyperparam_dict={"weight_decay": 0.5})
    pair.check()


def test_backward_passes_add_up_until_the_update(pair):
    pair.passes()
    pair.optimizer.zero_grad()
    pair.reference.zero_grad()
    for _ in range(2):
        pair.passes()
        pair.model.first.weight.sn_grad.norm()
        pair.passes()
        assert_matches([pair.model.last.bias.sn_grad], [pair.twin.last.bias.grad])
        pair.step()
    pair.check()


@pytest.mark.parametrize("by_optimizer", [False, True])
def test_clipping_on_the_host_reaches_the_update(pair, by_optimizer):
    for _ in range(2):
        pair.passes()
        inputs = pair.passes()
        norms = [nn.utils.clip_grad_norm_(m.parameters(), 0.01) for m in (pair.model, pair.twin)]
        assert_matches(norms[:1], norms[1:])
        pair.optimizer.step() if by_optimizer else session.run(inputs, section_types=["opt"])
        pair.step_twin()
    pair.check()


def test_clipping_that_cannot_reach_the_update_is_refused(pair):
    session.run(batch())
    with pytest.raises(Error, match="used this gradient already"):
        nn.utils.clip_grad_norm_(pair.model.parameters(), 0.01)
    pair.model(*batch()).backward()
    inputs = pair.passes()
    nn.utils.clip_grad_norm_(pair.model.parameters(), 0.01)
    with pytest.raises(Error, match="backward pass on the CPU"):
        session.run(inputs, section_types=["opt"])


def test_weights_freeze_and_thaw_with_their_own_counts_of_steps(tmp_path):
    def clipping(model):
        return adamw(model, max_grad_norm=0.05)

    pair = Pair(pef := compile_model(tmp_path, Model(), clipping), clipping)
    for is_trained in (True, False, False, True, True):
        for model in (pair.model, pair.twin):
            model.first.requires_grad_(is_trained)
        inputs = batch()
        session.run(inputs, section_types=[*PASSES, "opt"])
        pair.twin(*inputs).backward()
        nn.utils.clip_grad_norm_(pair.twin.parameters(), 0.05)
        pair.step_twin()
    pair.check()
    saved = pair.optimizer.state_dict()
    assert [saved["state"][index]["step"] for index in range(4)] == [3, 5, 3, 5]

    resumed = Pair(pef, clipping, copy.deepcopy(pair.twin))
    resumed.optimizer.load_state_dict(saved)
    resumed.reference.load_state_dict(pair.reference.state_dict())
    for group in resumed.optimizer.param_groups:
        group["max_grad_norm"] = None
    resumed.step()
    resumed.check()


def test_a_weight_may_be_frozen_before_it_is_loaded_but_not_thawed(tmp_path):
    def frozen(name):
        model = Model()
        model.get_submodule(name).requires_grad_(False)
        return model

    def of_trained(model):
        return samba.optim.SGD([each for each in model.parameters() if each.requires_grad], lr=0.1)

    pair = Pair(compile_model(tmp_path / "all", Model(), sgd), of_trained, frozen("first"))
    pair.step()
    pair.check()
    assert pair.model.first.weight.sn_grad is None
    pair = Pair(compile_model(tmp_path / "part", frozen("last"), sgd), sgd)
    with pytest.raises(Error, match=r"'last\.weight' requires a gradient here, but is frozen"):
        pair.step()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: setattr(p.model, "factor", 2.0), r"factor was -0\.5 .* is 2\.0 now"),
        (lambda p: setattr(p.model, "middle", nn.ReLU()), "relu in middle here, but tanh"),
        (lambda p: p.model.first.weight.register_hook(lambda g: g * 0), "a hook was added"),
        (lambda p: p.optimizer.param_groups[0].update(max_grad_norm=1), "has a max_grad_norm"),
        (lambda p: p.optimizer.param_groups[0].update(amsgrad=True), "amsgrad"),
    ],
)
def test_a_change_that_the_pef_cannot_follow_is_refused(pair, change, message):
    pair.step()
    change(pair)
    with pytest.raises(Error, match=message):
        session.run(batch())


def norm_and_dropout():
    return nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5))


@pytest.mark.parametrize("middle", [nn.Dropout, nn.AlphaDropout, norm_and_dropout])
def test_evaluation_is_pytorchs_and_changes_no_state(tmp_path, middle):
    pair = Pair(compile_model(tmp_path, Model(middle), sgd), sgd, Model(middle))
    program = session.loaded.program
    for _ in range(2):
        pair.model.train()
        session.run(inputs := batch())
        before = [program.read(name) for name in program.residents if "/" not in name]
        pair.model.eval()
        (loss,) = session.run(inputs, hyperparam_dict={"p": 0.5}, section_types=["fwd"])
        after = [program.read(name) for name in program.residents if "/" not in name]
        assert_matches(after, before, tolerance=0)
        session.to_cpu(pair.model)
        assert_matches([loss.torch()], [pair.model(*inputs).detach()])
    if middle is not nn.Dropout:
        with pytest.raises(Error, match=r"model\.train\(\)"):
            session.run(inputs)


class Masked(nn.Module):
    def __init__(self, rate=0.5):
        super().__init__()
        self.weight, self.dropout = nn.Parameter(torch.ones(8, 4)), nn.Dropout(rate)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, _y):
        self.calls += 1
        return self.dropout(self.weight * x).exp()


@pytest.fixture(scope="module")
def masked_pef(tmp_path_factory):
    return compile_model(tmp_path_factory.mktemp("masked"), Masked(), sgd)


def test_each_forward_pass_draws_anew_and_seeds_do_not_overlap(masked_pef):
    pair, inputs, masks = Pair(masked_pef, sgd, Masked()), batch(), []
    for seed in (1, 2, 1):
        utils.set_seed(seed)
        masks += [session.run(inputs, section_types=["fwd"])[0].tolist() for _ in range(3)]
    assert len(set(map(str, masks))) == 6 and masks[:3] == masks[6:]
    pair.model.dropout.p = 1.0
    assert session.run(inputs, section_types=["fwd"])[0].eq(1).all()


def test_one_forward_pass_serves_several_backward_ones(masked_pef):
    pair, inputs = Pair(masked_pef, sgd, Masked()), batch()
    (output,) = samba.to_torch(session.run(inputs, section_types=["fwd"]))
    for seed in (1.0, 2.0):
        pair.outputs[0].sn_grad = torch.full((8, 4), seed)
        session.run(inputs, section_types=["bckwd"])
    assert_matches([pair.model.weight.sn_grad], [3 * output * output.log()])
    assert session.get_tensors_by_name(["calls"])[0] == 1
    with pytest.raises(Error, match="same inputs"):
        session.run(batch(), section_types=["bckwd"])


def test_a_pef_that_does_not_place_its_rates_still_evaluates(masked_pef, monkeypatch):
    metadata = read_metadata(masked_pef)
    for key in ("dropout", "frozen", "losses_were_named", "compiler_flags"):
        del metadata[key]
    monkeypatch.setattr("sambaflow.samba._loading.read_metadata", lambda _: metadata)
    pair, inputs = Pair(masked_pef, sgd, Masked()), batch()
    assert session.run(inputs, section_types=["fwd"])[0].eq(1).any()
    pair.model.eval()
    assert_matches(samba.to_torch(session.run(inputs, section_types=["fwd"])), [inputs[0].exp()])


def test_a_model_whose_call_runs_the_device_can_change_its_mode(masked_pef, monkeypatch):
    pair, inputs = Pair(masked_pef, sgd, Masked()), batch()
    monkeypatch.setattr(Masked, "__call__", lambda _, *x: session.run(x, section_types=["fwd"]))
    assert_matches(samba.to_torch(pair.model.eval()(*inputs)), [inputs[0].exp()])


def test_a_dropout_that_the_pef_lacks_is_refused(tmp_path):
    pef = compile_model(tmp_path, Masked(0), sgd)
    for model, settings in ((Masked(0.3), {}), (Masked(0), {"p": 0.3})):
        Pair(pef, sgd, model)
        with pytest.raises(Error, match=r"has the rate 0\.3 here, but 0 in the PEF"):
            session.run(batch(), hyperparam_dict=settings)


def test_inference_on_a_pef_for_training_neither_drops_nor_trains(masked_pef):
    Pair(masked_pef, sgd, Masked(), config_dict={"inference": True})
    inputs = batch()
    for _ in range(2):
        assert_matches(samba.to_torch(session.run(inputs)), [inputs[0].exp()])


@pytest.mark.parametrize(
    "losses",
    [
        lambda p, y: ((p - y).abs().mean(), functional.mse_loss(p, y)),
        lambda p, y: (functional.l1_loss(p, y), functional.mse_loss(p, y)),
        lambda p, y: (p.square().mean() + (part := functional.mse_loss(p, y)), part),
    ],
    ids=["own", "operators", "part"],
)
def test_an_ambiguous_loss_must_be_named(tmp_path, losses):
    pef, inputs = compile_model(tmp_path, Model(losses=losses), sgd), batch()
    Pair(pef, sgd, Model(losses=losses))
    with pytest.raises(Error, match="loss_indices"):
        session.run(inputs)
    pair = Pair(pef, sgd, Model(losses=losses), loss_indices=[0])
    session.run(inputs)
    pair.twin(*inputs)[0].backward()
    pair.step_twin()
    pair.check()


def test_a_metric_without_a_gradient_is_no_loss(tmp_path):
    def losses(p, y):
        return functional.mse_loss(p.detach(), y), p, (p - y).abs().mean()

    pair = Pair(compile_model(tmp_path, Model(losses=losses), sgd), sgd, Model(losses=losses))
    session.run(inputs := batch())
    pair.twin(*inputs)[2].backward()
    pair.step_twin()
    pair.check()


def test_the_default_precision_keeps_small_updates_and_all_digits(tmp_path):
    def slow(model):
        return samba.optim.AdamW(model.parameters(), lr=1e-5)

    def make():
        model = Model()
        model.last.requires_grad_(False)
        return model

    pair = Pair(compile_model(tmp_path, make(), slow, "legacy"), slow, make())
    pair.check()
    before = pair.model.first.weight.detach().clone()
    pair.step()
    session.to_cpu(pair.model)
    assert torch.equal(pair.model.last.weight, pair.twin.last.weight)
    # Adam's first step moves every weight by the rate.
    moved = (pair.model.first.weight.detach() - before).abs()
    torch.testing.assert_close(moved, torch.full((4, 4), 1e-5), rtol=0.02, atol=0)


def test_replicas_drop_apart_and_round_alike(tmp_path):
    words = "--graphamp-preset=mp4 --enable-stoc-rounding --data-parallel"
    parse_app_args(["compile", f"--output-folder={tmp_path}", *words.split()])
    model, inputs = Masked(), batch()
    pef = session.compile(model, inputs, samba.optim.AdamW(model.parameters(), fp32_params=False))

    def common_sum(values):
        torch.frombuffer(values, dtype=torch.float32).fill_(1)

    ranks = [Program(pef), Program(pef)]
    for rank, program in enumerate(ranks):
        for sections in ([], [], PASSES, ["opt"]):
            program.run(
                inputs, sections, _replication=_native.Replication(2, False, rank, common_sum)
            )
    assert not torch.equal(*(program.output(0) == 1 for program in ranks))
    assert [program.read("random_state") for program in ranks] == [3, 3]
    assert torch.equal(*(program.read("weight") for program in ranks))
    assert len(ranks[0].read("weight").unique()) > 1


def test_an_optimizer_with_a_step_of_its_own_is_refused(tmp_path):
    class Signed(torch.optim.SGD):
        def step(self):
            pass

    with pytest.raises(Error, match="Signed has a step of its own"):
        compile_model(tmp_path, Model(), lambda model: Signed(model.parameters()))


@pytest.fixture
def messages(monkeypatch):
    lines = []
    monkeypatch.setattr(samba_logger, "warning", lambda text, **_: lines.append(text))
    return lines


@pytest.mark.parametrize("kind", [samba.optim.AdamW, torch.optim.RMSprop])
def test_an_optimizer_that_is_made_after_tracing_steps_on_the_host(pair, kind):
    pair.step()
    late, pair.reference = (kind(m.parameters(), eps=1e-3) for m in (pair.model, pair.twin))
    for _ in range(3):
        pair.passes()
        late.step()
        late.zero_grad()
        pair.step_twin()
    pair.check()
    session.run(batch())
    with pytest.raises(Error, match="has done the update without it"):
        late.step()
    pair.passes()
    with pytest.raises(Error, match="only the RDU clips"):
        samba.optim.AdamW(pair.model.parameters(), max_grad_norm=1).step()


def test_opt_warns_of_a_newer_optimizer(pair, messages):
    late = samba.optim.SGD(pair.model.parameters())
    pair.step()
    assert len(messages) == 1 and f"not the {type(late).__name__}" in messages[0]


def test_an_optimizer_on_the_host_may_take_a_closure(pair):
    inputs = batch()

    def on_device():
        pair.model.zero_grad()
        return session.run(inputs, section_types=PASSES)[0].torch()

    def on_cpu():
        pair.twin.zero_grad()
        (loss := pair.twin(*inputs)).backward()
        return loss.detach()

    for model, closure in ((pair.model, on_device), (pair.twin, on_cpu)):
        torch.optim.LBFGS(model.parameters(), lr=0.1, max_iter=2).step(closure)
    assert_matches([pair.model.last.weight.sn_data], [pair.twin.last.weight.data])


def test_copies_of_a_traced_model_keep_only_its_own_hooks(adamw_pef):
    model = Model()
    model.last.register_state_dict_pre_hook(slice)
    Pair(adamw_pef, adamw, model)
    assert list(copy.deepcopy(model).last._state_dict_pre_hooks.values()) == [slice]
    assert b"_copies" not in pickle.dumps(model)


GLOBALS = {"gain": 1.0}


class Configured(Model):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("calls", torch.zeros(()))
        self.plain, self.mask, self.listed = torch.ones(4), None, [1.0, 2.0, 3.0, 4.0]
        self.table, self.config = {"gains": [1.0]}, types.SimpleNamespace(gain=1.0)

    def forward(self, x, y):
        self.calls += 1
        x = x * self.scale * self.plain * torch.tensor(self.listed) + self.calls / 8
        x = x * self.table["gains"][0] * self.config.gain * GLOBALS["gain"]
        return super().forward(x if self.mask is None else x * self.mask, y)


@pytest.fixture(scope="module")
def configured_pef(tmp_path_factory):
    return compile_model(tmp_path_factory.mktemp("configured"), Configured(), sgd)


@pytest.fixture
def configured(configured_pef):
    return Pair(configured_pef, sgd, Configured())


def test_new_values_of_tensors_are_followed(configured, messages):
    saved = copy.deepcopy(configured.twin.state_dict())
    for change in (
        lambda m: m.first.weight.data.mul_(2),
        lambda m: m.scale.fill_(0.5),
        lambda m: setattr(m, "scale", torch.tensor(2.0)),
        lambda m: m.plain.mul_(0.3),
        lambda m: setattr(m, "plain", torch.arange(4.0)),
        lambda m: m.listed.reverse(),
        lambda m: m.load_state_dict(saved),
    ):
        change(configured.model)
        change(configured.twin)
        configured.step()
        assert_matches([configured.model.first.weight.sn_data], [configured.twin.first.weight.data])
    torch.testing.assert_close(configured.model.state_dict(), configured.twin.state_dict())
    assert not messages


def test_a_changed_setting_is_refused_by_name(configured_pef):
    model = Configured()
    gains = model.table["gains"]
    Pair(configured_pef, sgd, model)
    for holder, key, value, message in (
        (gains, 0, 3.0, r"table\['gains'\]\[0\] was 1\.0"),
        (vars(model.config), "gain", 3.0, r"config\.gain was 1\.0"),
        (GLOBALS, "gain", 3.0, r"GLOBALS\['gain'\] was 1\.0"),
        (vars(model), "mask", torch.ones(4), "mask has changed"),
        (model._modules, "last", nn.Linear(4, 4), r"'last\.weight' was replaced"),
    ):
        before, holder[key] = holder[key], value
        with pytest.raises(Error, match=message):
            session.run(batch())
        holder[key] = before
    session.run(batch())


def test_to_rdu_puts_a_new_parameter_in_the_old_ones_place(pair):
    pair.model.last = nn.Linear(4, 4)
    pair.twin.last.load_state_dict(pair.model.last.state_dict())
    session.to_rdu(pair.model.last)
    pair.step()
    pair.check()


@pytest.mark.parametrize("reach", [lambda p: p, lambda p: p.data], ids=["itself", "data"])
def test_an_update_by_hand_trains(pair, reach):
    for _ in range(3):
        pair.passes()
        for model in (pair.model, pair.twin):
            with torch.no_grad():
                for parameter in model.parameters():
                    reach(parameter).sub_(0.5 * parameter.grad)
            model.zero_grad()
    pair.check()


def test_a_write_to_a_weight_that_the_device_has_changed_is_refused(configured):
    for tensor in (configured.model.calls, configured.model.first.weight):
        configured.step()
        tensor.detach().mul_(2)
        with pytest.raises(Error, match="the RDU has changed it too"):
            session.run(batch())
        configured.check()


@pytest.mark.parametrize("cpu_first", [False, True])
def test_the_cpu_may_train_its_own_copy(configured, messages, cpu_first):
    model, optimizer = configured.model, configured.optimizer

    def on_cpu(inputs):
        model(*inputs).backward()
        optimizer.step()
        optimizer.zero_grad()

    for inputs in (batch(), batch()):
        for step in (on_cpu, session.run) if cpu_first else (session.run, on_cpu):
            step(inputs)
    assert "to_rdu" in messages[0]
    of_cpu = copy.deepcopy(model.state_dict())
    assert "to_cpu" in messages[-1]
    session.to_cpu(model)
    torch.testing.assert_close(model.state_dict(), of_cpu)


def test_momentum_rests_while_it_is_zero(configured):
    for momentum in (0, 0, 0.9, 0.9, 0, 0.9):
        for optimizer in (configured.optimizer, configured.reference):
            optimizer.param_groups[0].update(momentum=momentum, lr=0.01)
        configured.step()
    configured.check()


def test_a_reset_of_the_optimizers_state_is_followed(pair):
    for reset in (
        lambda o: o.state.clear(),
        lambda o: setattr(o, "state", type(o.state)(dict)),
        lambda o: o.state.pop(o.param_groups[0]["params"][0]),
    ):
        pair.step()
        reset(pair.optimizer)
        reset(pair.reference)
        pair.step()
    pair.check()


def test_an_update_consumes_its_gradients_but_leaves_them_readable(pair):
    for _ in range(2):
        pair.passes()
        pair.optimizer.step()
        assert_matches([pair.model.last.bias.grad.clone()], [pair.twin.last.bias.grad])
        pair.step_twin()
    pair.check()
