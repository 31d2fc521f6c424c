"""The SambaFlow API, against PyTorch."""

import collections
import math
import re
from pathlib import Path

import pytest
import torch
from torch import nn

import openrdu
from harness import Function, assert_matches, read_json
from openrdu import Error
from samba_apps import compile_app, converted, start_app
from sambaflow import samba
from sambaflow.logging import samba_logger
from sambaflow.samba import _builtin_flags, schedules, session, utils
from sambaflow.samba import functional as patterns
from sambaflow.samba.directives import op_fusion
from sambaflow.samba.nn.parameter import SambaParameter
from sambaflow.samba.sambaloader import SambaLoader
from sambaflow.samba.utils.argparser import parse_app_args, parse_yaml_to_args
from sambaflow.samba.utils.tensorboard_debug import dump_accuracy_debug_info

RATES = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}


class Classifier(nn.Module):
    def __init__(self, width=16, activation=nn.ReLU, dropout=0.0, reduction="mean"):
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(8, width), activation(), nn.Dropout(dropout))
        self.head = nn.Linear(width, 4)
        self.criterion = nn.CrossEntropyLoss(reduction=reduction)

    def forward(self, x, unused, labels):
        logits = self.head(self.hidden(x))
        return logits, self.criterion(logits, labels)


def batch(size=6):
    x = samba.randn(size, 8, name="x", batch_dim=0).bfloat16().float()
    return x, None, samba.randint(4, (size,), name="labels", batch_dim=0)


@pytest.fixture(scope="module")
def sgd_pef(tmp_path_factory):
    model = Classifier()
    optimizer = samba.optim.SGD(model.parameters(), lr=0.0)
    return compile_app(tmp_path_factory.mktemp("sgd"), model, batch(), optimizer)


def load(pef, *flags, model=None, inputs=None):
    parse_app_args(["run", "--pef", pef, *flags])
    model, twin = converted(model or Classifier())
    optimizer = samba.optim.SGD(model.parameters(), lr=0.0)
    utils.trace_graph(model, inputs or batch(), optimizer)
    return model, twin, optimizer


def test_steps_follow_pytorch_and_seed_only_the_loss(sgd_pef):
    model, twin, _ = load(sgd_pef)
    reference = torch.optim.SGD(twin.parameters(), **RATES)
    for _ in range(3):
        x, _, labels = batch()
        # Names, and not positions, tie the inputs; int16 labels are widened.
        (loss,) = session.run([labels.short(), x], model.output_tensors[1], RATES)
        reference.zero_grad()
        expected = twin(x.torch(), None, labels.torch())[1]
        expected.backward()
        reference.step()
        assert_matches([loss.torch()], [expected.detach()])
        assert_matches([model.head.weight.sn_grad], [twin.head.weight.grad])
    assert not torch.allclose(model.head.weight, twin.head.weight)
    session.run(batch())  # The optimizer's own rate is 0.
    session.to_cpu(model)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    (weight,) = session.get_tensors_by_name(["classifier__head__weight"])
    assert torch.equal(weight, model.head.weight)


def test_forward_alone_changes_nothing_and_sees_new_weights(sgd_pef):
    model, twin, _ = load(sgd_pef)
    inputs = batch()
    model.head.load_state_dict(nn.Linear(16, 4).state_dict())
    session.to_rdu(model.head)
    logits, _ = session.run(inputs, hyperparam_dict=RATES, section_types=["FWD"])
    assert_matches([logits.torch()], [model(*inputs)[0].torch().detach()])
    assert torch.equal(model.hidden[0].weight.sn_data, twin.hidden[0].weight)


def test_a_loss_on_the_host_seeds_the_backward_pass(tmp_path):
    model, twin = converted(nn.Linear(8, 3))
    x = samba.randn(5, 8, name="x", requires_grad=True)
    optimizer = samba.optim.SGD(model.parameters(), lr=0.5)
    (traced,) = utils.trace_graph(
        model, x, optimizer, pef=compile_app(tmp_path, model, x, optimizer)
    )
    (output,) = session.run([x], section_types=["fwd"])
    traced.sn_grad = 2 * output
    session.run([x], section_types=["bckwd", "opt"])
    plain = x.torch().detach().requires_grad_()
    twin(plain).square().sum().backward()
    expected = (twin.weight - 0.5 * twin.weight.grad).detach()
    assert_matches([model.weight.sn_data, x.sn_grad], [expected, plain.grad])
    with pytest.raises(Error, match=r"shape \[3, 5\], not \[5, 3\]"):
        traced.sn_grad = torch.ones(3, 5)


def test_an_app_may_add_up_the_gradients_itself(sgd_pef):
    model, twin, _ = load(sgd_pef)
    sums = dict.fromkeys(model.parameters(), 0)
    for inputs in (batch(), batch()):
        session.run(inputs, section_types=["fwd", "bckwd"])
        sums = {weight: total + weight.sn_grad for weight, total in sums.items()}
        twin(inputs[0].torch(), None, inputs[2].torch())[1].backward()
    for weight, total in sums.items():
        weight.sn_grad = total
    session.run(inputs, hyperparam_dict=RATES, section_types=["opt"])
    torch.optim.SGD(twin.parameters(), **RATES).step()
    session.to_cpu(model)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_checkpoints_resume_exactly_with_several_optimizers_and_dropout(tmp_path):
    def start():
        model, _ = converted(Classifier(dropout=0.3))
        parts = (model.hidden, model.head)
        return model, [samba.optim.AdamW(p.parameters(), lr=0.05, max_grad_norm=0.1) for p in parts]

    inputs = batch()
    model, optimizers = start()
    pef = compile_app(tmp_path, model, inputs, optimizers)
    utils.trace_graph(model, inputs, optimizers)
    session.run(inputs)
    session.to_cpu(model)
    utils.save_checkpoint([each.state_dict() for each in (model, *optimizers)], tmp_path / "saved")
    unbroken = [session.run(inputs) for _ in range(2)]

    model, optimizers = start()
    for each, state in zip((model, *optimizers), torch.load(tmp_path / "saved"), strict=True):
        each.load_state_dict(state)
    utils.trace_graph(model, inputs, optimizers, pef=pef)
    assert_matches([session.run(inputs) for _ in range(2)][1], unbroken[1], tolerance=0)
    logits, _ = session.run(inputs, hyperparam_dict={"p": 0}, section_types=["fwd"])
    session.to_cpu(model)
    assert_matches([logits.torch()], [model.eval()(*inputs)[0].torch().detach()])


def test_tied_and_unused_weights_on_the_meta_device_are_timed_as_real_ones(tmp_path):
    def seconds(device):
        with torch.device(device):
            model = Classifier(width=8)
            model.hidden.append(nn.Linear(8, 8))
            model.hidden[-1].weight, model.unused = model.hidden[0].weight, nn.Linear(2, 2)
        optimizer = samba.optim.AdamW(model.parameters())
        pef = compile_app(tmp_path / device, model, batch(), optimizer)
        utils.trace_graph(model, batch(), optimizer, pef=pef, config_dict={"timing_only": True})
        return utils.measure_performance(model, batch(), 6)[1]

    assert seconds("meta") == pytest.approx(seconds("cpu"), rel=1e-3)


def test_a_pef_trained_with_attention_dropout_fits_the_model_in_evaluation(tmp_path):
    class Attention(nn.Linear):
        def forward(self, x):
            heads = super().forward(x).view(2, 3, 2, 4).transpose(1, 2)
            mixed = nn.functional.scaled_dot_product_attention(
                heads, heads, heads, dropout_p=0.5 if self.training else 0
            )
            return mixed.transpose(1, 2).contiguous().view(2, 3, 8)

    model, x = Attention(8, 8), torch.randn(2, 3, 8)
    pef = compile_app(tmp_path, model, x, samba.optim.SGD(model.parameters()))
    utils.trace_graph(model.eval(), x, pef=pef)
    assert_matches(samba.to_torch(session.run(x, None, {"p": 0}, ["fwd"])), [model(x).detach()])


def test_a_run_takes_changes_to_the_chip_as_a_dict(sgd_pef):
    seconds = []
    for changes in ["clock_ghz=0.1"], {"clock_ghz": 0.1}, None:
        utils.trace_graph(Classifier(), batch(), pef=sgd_pef, config_dict={"arch_set": changes})
        seconds.append(utils.measure_sections()["seconds"])
    assert seconds[0] == seconds[1] > seconds[2]


def test_a_backward_pass_takes_a_column_of_a_batch_of_one(tmp_path):
    x, labels = torch.randn(1, 8), torch.tensor([[3, 0]])[:, 0]
    model, twin = converted(Classifier())
    start_app(tmp_path, model, (x, None, labels))
    for section in "fwd", "bckwd":
        session.run([x, labels], section_types=section)
    twin(x, None, labels)[1].backward()
    assert_matches([model.head.bias.sn_grad], [twin.head.bias.grad])


def test_the_accuracy_of_a_model_with_keyword_inputs(tmp_path):
    model, inputs = nn.Linear(4, 2), {"input": torch.randn(3, 4)}
    outputs = start_app(tmp_path, model, inputs)
    (error,) = dump_accuracy_debug_info(None, model, inputs, outputs).values()
    assert error < 1e-5


def test_errors_are_replayed(sgd_pef, capsys):
    load(sgd_pef, "--inject-ue", "dram:1", "--enable-dram-ue-replay")
    session.run(batch())
    assert "[warning Samba]" in (said := capsys.readouterr().err) and "Replaying 1-th time" in said
    load(sgd_pef, "--inject-ue", "scratchpad:1")
    with pytest.raises(Error, match="ncorrectable"):
        session.run(batch())


@pytest.mark.parametrize(
    ("flags", "change", "message"),
    [
        ((), {"inputs": batch(7)}, r"input 'x' is float32\[7, 8\] here, but float32\[6, 8\]"),
        ((), {"model": Classifier(width=9)}, r"weight 'hidden.0.weight' is float32\[9, 8\] here"),
        ((), {"model": Classifier(activation=nn.Tanh)}, "tanh in hidden.1 here, but relu"),
        ((), {"model": Classifier(reduction="sum")}, "in criterion, has other operands or options"),
        (("--arch", "sn20"), {}, "the chip is sn20 here, but sn30"),
    ],
)
def test_a_pef_that_does_not_fit_is_refused(sgd_pef, flags, change, message):
    with pytest.raises(Error, match=message):
        load(sgd_pef, *flags, **change)


def test_wrong_arguments_of_a_step_are_refused(sgd_pef):
    model, _, _ = load(sgd_pef)
    x, _, labels = batch()
    misnamed = samba.from_torch_tensor(labels, name="label")
    for message, arguments in {
        "no input 'label'; did you mean 'labels'": ([x, misnamed],),
        r"'x' is float32\[2, 8\].*batch size is fixed": (batch(2),),
        r"'labels' is float32\[6\]": ([x, labels.float()],),
        "'labels' is missing": ([x],),
        "only what trace_graph returned": ([x, labels], [x]),
        "no hyperparameter 'rate'": ([x, labels], None, {"rate": 1}),
        "'lr' must be": ([x, labels], None, {"lr": math.nan}),
        "'forward' is no section type": ([x, labels], None, None, ["forward"]),
    }.items():
        with pytest.raises(Error, match=message):
            session.run(*arguments)
    with pytest.raises(Error, match="adamw here, but sgd"):
        utils.trace_graph(model, batch(), samba.optim.AdamW(model.parameters()))


def test_measuring_and_profiles(sgd_pef, tmp_path, capsys):
    model, _, _ = load(sgd_pef, "--timing-only")
    session.start_samba_profile()
    session.start_runtime_profile()
    with session.profiler.event("measuring"):
        throughput, latency = utils.measure_performance(model, batch(), 6, 1, False, True, 10)
    session.end_samba_profile(tmp_path / "host.json")
    session.end_runtime_profile(tmp_path / "run.json")
    assert latency == pytest.approx(10 * read_json(tmp_path / "run.json")["seconds"])
    assert throughput == pytest.approx(60 / latency)
    assert f"{throughput:.6g} samples/s, measured over 10 iterations." in capsys.readouterr().out
    events = read_json(tmp_path / "host.json")["traceEvents"]
    assert [event["name"] for event in events] == ["session.run", "measuring"]


class Directed(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
        op_fusion(self.block, "Block")

    def forward(self, x):
        with session.disable_graphamp(), op_fusion(func_name="Exact"):
            exact = (x * 1.001).sin()
        return exact, self.block(x)


def test_directives_reach_the_compiler_and_legacy_is_the_default(tmp_path):
    parse_app_args(["compile", "--inference", "-o1", "--pef-name=d", f"--output-folder={tmp_path}"])
    model, twin = converted(Directed())
    x = samba.randn(4, 8, name="x")
    pef = Path(session.compile(model, x))
    sections = read_json(pef.with_suffix(".compile.json"))["sections"]
    assert [section["rule"] for section in sections] == ["Exact", "Block"]
    assert sections[0]["operators"][0]["source"].startswith("test_sambaflow.py:")
    assert "Compilation succeeded" in pef.with_suffix(".samba.log").read_text()
    utils.trace_graph(model, x, pef=pef)
    (exact, rounded), expected = samba.to_torch(session.run([x])), twin(x.torch())
    assert_matches([exact], [expected[0]], tolerance=1e-6)
    assert 1e-4 < (rounded - expected[1]).abs().max() < 2e-2


def test_parallel_patterns(tmp_path):
    def apply(table, starts, randoms):
        blocks = patterns.sn_gather(table, starts, [0, 1], [2, 3])

        def position_if_large(attrs, value):
            index = patterns.sn_iteridx(attrs, 1, utils.SNType.INT32)
            return patterns.sn_select(value > 11, index, patterns.sn_imm(9, torch.int32))

        return (
            blocks,
            patterns.sn_scatter(torch.zeros(5, 5), blocks, starts, [0, 1], "kAdd"),
            patterns.sn_gather(table[:3], starts[:, None, :1], [0], [1], batched_dims=1),
            patterns.sn_zipmapreduce(position_if_large, [table], "MIN", 1),
            patterns.sn_multinomial(table[:1], randoms),
            samba.triu_fill(table, -1.0),
            patterns.sn_scatter(table, -table[:3, None], starts[:, :1] * 2, [0]),
        )

    table = torch.arange(25.0).view(5, 5)
    inputs = (table, torch.tensor([[0, 0], [1, 1], [4, 4]]), torch.tensor([[0.05, 0.35, 0.99]]))
    corners = [(0, 0), (1, 1), (3, 2)]
    added = torch.zeros(5, 5)
    # The last block does not fit: a gather moves it, and a scatter leaves it out.
    for row, column in corners[:2]:
        added[row : row + 2, column : column + 3] += table[row : row + 2, column : column + 3]
    expected = [
        torch.stack([table[row : row + 2, column : column + 3] for row, column in corners]),
        added,
        torch.tensor([0.0, 6, 14]).view(3, 1, 1),
        torch.tensor([[9], [9], [2], [0], [0]], dtype=torch.int32),
        torch.tensor([[1, 3, 4]]),
        table.tril() - torch.ones(5, 5).triu(1),
        torch.stack([-table[0], table[1], -table[1], table[3], table[4]]),
    ]
    assert_matches(apply(*inputs), expected)
    model = Function(apply)
    utils.trace_graph(model, inputs, pef=compile_app(tmp_path, model, inputs, None))
    assert_matches(samba.to_torch(session.run(inputs)), expected)


def test_an_apps_flags_win_and_stay_its_own(tmp_path):
    def add_args(parser):
        parser.add_argument("--batch-size", type=int, default=32)
        parser.add_argument("-n", dest="layers", type=int)
        parser.add_argument("--arch", default="resnet")
        parser.add_argument("--lr", type=float, default=0.1)

    flags = (
        "-b=4 -n 3 -mb 2 --num-tiles 2 --resources-scaling-factors .5 .5 .5 --mac-v2 --inference"
    )
    args = parse_app_args(["compile", *flags.split()], common_parser_fn=add_args)
    assert (args.batch_size, args.layers, args.num_iterations, args.n_chips) == (4, 3, 100, 1)
    args.output_folder = tmp_path
    model, x = nn.Linear(8, 8), samba.randn(4, 8)
    utils.trace_graph(model, x, pef=session.compile(model, x, config_dict=vars(args)))
    assert (session.loaded.program.arch, session.loaded.program.tiles) == ("sn30", 2)

    path = tmp_path / "settings.yaml"
    path.write_bytes(b"\xef\xbb\xbfbatch-size: 8\r\n\r\nlr: 1e-3\r\n")
    merged = parse_yaml_to_args(path, args)
    assert (merged.batch_size, merged.lr) == (8, 1e-3)
    for text, message in {
        "batch_sise: 8": "did you mean 'batch_size'",
        "b: 0": "b: expected a whole number of at least 1",
        "lr: fast": "lr: invalid float value",
        "inference: maybe": "expected true or false",
        "lr: 1\nlr: 2": "lr is given twice",
    }.items():
        path.write_text(text)
        with pytest.raises(Error, match=message):
            parse_yaml_to_args(path, args)


def test_flags_from_a_file_reach_the_session_with_their_types(tmp_path):
    def add_args(parser):
        parser.add_argument("--lr", type=float)
        parser.add_argument("--widths", type=int, nargs="+")
        parser.add_argument("--data", type=Path)

    args = parse_app_args(["compile", f"--output-folder={tmp_path}"], common_parser_fn=add_args)
    path = tmp_path / "settings.yaml"
    path.write_text("inference: true\npef-name: mine\nlr: 1e-3\nwidths: ['1', 2]\ndata: here")
    args = parse_yaml_to_args(path, args)
    assert (args.lr, args.widths, args.data) == (1e-3, [1, 2], Path("here"))
    pef = Path(session.compile(nn.Linear(2, 2), torch.ones(2, 2)))
    sections = read_json(pef.with_suffix(".compile.json"))["sections"]
    assert pef.name == "mine.pef" and {each["type"] for each in sections} == {"fwd"}


def test_arguments_without_effect_say_so_once(sgd_pef, capsys, monkeypatch):
    monkeypatch.setattr(samba_logger, "_counts", collections.Counter())
    model, _, _ = load(sgd_pef)
    for _ in range(2):
        x = samba.from_torch_tensor(torch.ones(2), "x", named_dims=["B"])
        x.mem_type = "DDR"
        patterns.sn_zipmapreduce(lambda _, value: value, [x], stoc_accum=True)
        utils.trace_graph(model, batch(), init_output_grads=False, squeeze_bs_dim=True)
    said = re.findall(r"(\w+) has no effect", capsys.readouterr().err)
    assert said == ["named_dims", "mem_type", "stoc_accum", "init_output_grads", "squeeze_bs_dim"]
    with pytest.raises(Error, match="--n-chips 2"):
        utils.measure_performance(model, batch(), 6, n_chips=2)


@pytest.mark.parametrize("preset", ["mp0", "legacy"])
def test_contractions_take_mixed_types(tmp_path, preset):
    model, twin = converted(
        nn.Sequential(nn.Conv1d(2, 2, 3), Function(lambda x: x.bfloat16()), nn.Linear(4, 1))
    )
    x = samba.randn(3, 2, 6, name="x").bfloat16()
    pef = compile_app(tmp_path, model, x, None, f"--graphamp-preset={preset}")
    utils.trace_graph(model, x, pef=pef)
    expected = twin[2](twin[0](x.torch().float()).bfloat16().float()).detach()
    for output in (session.run(x)[0], model(x).detach()):
        assert_matches([output.torch()], [expected], tolerance=0.02)
    with pytest.raises(Error, match=r"operands are (bfloat16 and float32|float32 and bfloat16)"):
        openrdu.compile(nn.Linear(6, 1), x.torch())


def test_no_flag_that_works_is_said_to_have_no_effect():
    working = {flag.dest for flag in (*_builtin_flags.COMMON, *_builtin_flags.RUNNING)}
    assert not working & {flag.dest for flag in _builtin_flags.WITHOUT_EFFECT}


def test_tensors_and_parameters_stay_usable_in_pytorch(tmp_path):
    source = torch.ones(2, 3)
    named = samba.from_torch_tensor(source, name="x", batch_dim=0)
    assert named.data_ptr() == source.data_ptr() and f"{named.sum():.1f}" == "6.0"
    model, _ = converted(nn.Linear(3, 2))
    assert model.weight.sn_name == "linear__weight" and isinstance(model.weight, samba.SambaTensor)
    model(named).sum().backward()
    assert torch.equal(model.bias.grad, torch.full((2,), 2.0))
    torch.save([named, model.state_dict()], tmp_path / "file")
    assert type(torch.load(tmp_path / "file")[0]) is torch.Tensor
    lazy = SambaParameter(shape=reversed(source.shape), materializer=lambda _: source.t())
    assert lazy.shape == (3, 2) and lazy.requires_grad


def test_loader_names_batches_and_passes_errors_on():
    batches = [(torch.full((2,), step), torch.zeros(2)) for step in range(5)]
    loader = SambaLoader(batches, ["x", "y"], maxsize=1)
    assert [(x.sn_name, int(x[0])) for x, _ in loader] == [("x", step) for step in range(5)]
    flawed = [batches[0], batches[1][:1], batches[2]]
    with pytest.raises(Error, match="a batch has 1 tensors"):
        list(SambaLoader(flawed, ["x", "y"]))
    assert len(list(SambaLoader(flawed, ["x", "y"], ignore_dataloader_exception=True))) == 2


def test_schedules():
    def rates(name):
        return [schedules.learning_rate_at(step, name, 2.0, 2, 6) for step in (0, 1, 2, 3, 6, 9)]

    assert rates("fixed_lr") == [2] * 6
    assert rates("polynomial_decay_schedule_with_warmup") == [0, 1, 2, 1.5, 0, 0]
    assert rates("cosine_schedule_with_warmup") == pytest.approx([0, 1, 2, 1 + 0.5**0.5, 0, 0])


def test_adamw_keeps_fp32_state_for_bf16_weights():
    weight = nn.Parameter(torch.ones(2, dtype=torch.bfloat16))
    moments = {key: torch.full((2,), 1.001) for key in ("exp_avg", "exp_avg_sq")}
    optimizer = samba.optim.AdamW([weight])
    optimizer.load_state_dict(
        optimizer.state_dict() | {"state": {0: moments | {"step": torch.tensor(1.0)}}}
    )
    assert torch.equal(optimizer.state[weight]["exp_avg"], moments["exp_avg"])


def test_assert_close_allows_for_bf16_only_where_the_pef_rounds(sgd_pef, monkeypatch):
    load(sgd_pef)
    values = torch.full((3,), 1e-3)
    utils.assert_close(values * 1.002, values, "small", threshold=3e-3)
    for wrong in (values * 1.005, values * math.nan, values[:2]):
        with pytest.raises(AssertionError, match="small"):
            utils.assert_close(wrong, values, "small", threshold=3e-3)
    monkeypatch.setattr(session, "rounds_to_bf16", True)
    sparse = torch.zeros(100_000).index_fill(0, torch.tensor(7), 1)
    with pytest.raises(AssertionError, match="sparse"):
        utils.assert_close(torch.zeros_like(sparse), sparse, "sparse")
    utils.assert_close(values * 1.005, values, "small", threshold=3e-3)


def test_buffer_dict_reaches_the_device(tmp_path):
    model, twin = converted(Classifier(activation=lambda: nn.BatchNorm1d(16)))
    optimizer = samba.optim.SGD(model.parameters(), lr=0.0)
    inputs = x, _, labels = batch()
    compile_app(tmp_path, model, inputs, optimizer)
    utils.trace_graph(model, inputs, optimizer)
    mean = session.buffer_dict["classifier__hidden__1__running_mean"]
    mean.fill_(3)
    mean.rdu()
    twin.hidden[1].running_mean.fill_(3)
    session.run(inputs)
    twin(x.torch(), None, labels.torch())
    (by_name,) = session.get_tensors_by_name([mean.sn_name])
    mean.cpu()
    for value in (mean.sn_data, by_name.torch(), model.hidden[1].running_mean):
        torch.testing.assert_close(value, twin.hidden[1].running_mean)
