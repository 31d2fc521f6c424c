"""What a loaded program remembers from one step to the next."""

import pytest
import torch
from torch import nn

import openrdu
import replica_app
from harness import assert_matches
from openrdu import Error, Program, _native


def test_weights_that_were_awaited_stay_after_a_call(workspace):
    with torch.device("meta"):
        file = workspace.export(nn.Linear(8, 4), [torch.ones(2, 8)])
    pef = workspace.compile(file, "--arch", "tiny", "--graphamp-preset", "mp0")
    program = Program(pef.path, awaits_weights=True)
    model, x = nn.Linear(8, 4), torch.randn(2, 8)
    for name, weight in model.state_dict().items():
        program.write(name, weight)
    for _ in range(2):
        assert_matches(program.call([x]), [model(x)])


def test_a_profile_follows_an_extent_that_is_no_longer_ragged(workspace):
    class Scores(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("keys", torch.randn(2, 256, 32))

        def forward(self, query):
            return (query @ self.keys.mT).sum(-1)

    inputs = [torch.randn(2, 5, 32)]
    pef = workspace.compile(workspace.export(Scores(), inputs), "--extent", "used=*:1@0")
    program = Program(pef.path, timing_only=True)
    flops = []
    for lengths in ([256, 64], [256, 256]):
        program.session.set_extent("used", lengths)
        with openrdu.profile() as profile:
            program.run(inputs)
        flops.append(profile.report["flops"])
        assert flops[-1] == program.report()["flops"]
    assert flops[0] < flops[1]


def test_a_replica_whose_pef_is_overwritten_in_a_step_raises_an_error(tmp_path):
    words = "compile -b 8 --num-tiles 1 --pef-name m --data-parallel --dropout 0.5"
    replica_app.main([*words.split(), "--output-folder", str(tmp_path)])
    pef = tmp_path / "m" / "m.pef"
    inputs = [tensor[:8] for tensor in next(replica_app.batches())]

    def overwrite(_gradients):
        with pef.open("ab") as file:
            file.write(b"\0")

    program = Program(pef)
    with pytest.raises(Error, match="overwritten while it was in use"):
        program.run(inputs, _replication=_native.Replication(2, rank=1, sum=overwrite))
