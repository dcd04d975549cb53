"""A quicker matrix product for decoding on a CPU."""

from typing import Any

import torch


class _WeightFirst(torch.nn.Linear):
    """x·Wᵀ as (W·xᵀ)ᵀ. With few rows in x, MKL runs the first on one thread on some processors, and not the second."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs = (self.weight @ inputs.reshape(-1, inputs.shape[-1]).T).T.contiguous()
        if self.bias is not None:
            outputs += self.bias
        return outputs.view(*inputs.shape[:-1], -1)


def put_weights_first(model: Any) -> None:
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = _WeightFirst
