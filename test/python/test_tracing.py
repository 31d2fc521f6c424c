"""A trace sees tensors as PyTorch does."""

import pytest
import torch
from torch import nn

import openrdu
from harness import Function, assert_matches


@pytest.mark.parametrize(
    ("x", "function"),
    [
        (
            torch.arange(120.0).view(2, 4, 5, 3).permute(0, 3, 1, 2),
            lambda x: x.movedim(1, 3).view(-1),
        ),
        (torch.arange(24.0).view(4, 6)[1:, ::2].T, lambda x: x.T.view(-1) * x.stride(0)),
        (torch.arange(3.0).expand(2, 3), lambda x: x + 1),
        (torch.tensor([1 + 2j, 3j]).conj().imag, lambda x: x + 1),
    ],
    ids=["channels_last", "sliced", "expanded", "negated"],
)
def test_inputs_keep_their_strides(x, function):
    assert_matches([openrdu.compile(Function(function), x)(x)], [function(x)])


def test_weights_keep_their_lazy_signs():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            values = torch.tensor([1 + 2j, 3 - 4j])
            self.register_buffer("conjugated", values.conj())
            self.negated = nn.Parameter(values.clone().conj().imag)
            self.constant = (2 * values).conj()

        def forward(self, x):
            return torch.view_as_real(self.conjugated * x + self.constant), self.negated * x

    model, x = Model(), torch.randn(2)
    assert_matches(openrdu.compile(model, x)(x), [each.detach() for each in model(x)])
    assert model.conjugated.is_conj() and model.negated.is_neg()


def test_meta_weights_may_stand_beside_real_buffers():
    def seconds(device):
        model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).eval()
        model[0].to(device)
        report = openrdu.compile(model, torch.randn(4, 8)).report
        assert model[1].running_mean.is_cpu
        return report["seconds"]

    assert seconds("meta") == pytest.approx(seconds("cpu"), rel=0.01)
