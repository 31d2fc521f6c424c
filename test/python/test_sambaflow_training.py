"""Training through sambaflow follows the app's code, or refuses with the cure."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

from harness import assert_matches
from openrdu import Error, Program, _native
from openrdu.compiler import read_metadata
from sambaflow import samba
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
        (lambda p: setattr(p.model, "factor", 2.0), "mul.* has other operands or options"),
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
