"""Quicker matrix products for decoding on a CPU."""

import math
import warnings
from typing import Any

import torch

_BLOCK = 64  # Inputs that one rotation mixes.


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


class _Rotation:
    """Makes a layer's inputs fit for 8 bits.

    A few of a language model's activations are hundreds of times the rest, and torch's kernel takes one scale for the
    whole batch, which would round the rest to zero. So they are spread out by an orthogonal (Hadamard) matrix, which
    cancels when the weights are turned by it too, and then each row gets a scale of its own.
    """

    def __init__(self, width: int) -> None:
        self._matrix = torch.ones(1, 1)
        while len(self._matrix) < math.gcd(width, _BLOCK):
            self._matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), self._matrix)
        self._last: tuple[torch.Tensor, torch.Tensor, torch.Tensor] | None = None

    def __call__(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows, turned and brought between -1 and 1, and their scales. Queries, keys and values share them."""
        if self._last is None or self._last[0] is not rows:
            turned = (rows.reshape(-1, len(self._matrix)) @ self._matrix).view(rows.shape)
            scales = turned.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
            self._last = rows, turned.div_(scales), scales
        return self._last[1:]


class _EightBitLinear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear, rotation: _Rotation) -> None:
        super().__init__()
        self.bias, self._rotation = layer.bias, rotation
        weight, scales = rotation(layer.weight.detach())
        zeros = torch.zeros(len(weight), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # torch has deprecated these tensors, and has no other kernel.
            rounded = torch.quantize_per_channel(weight * scales, scales[:, 0].double() / 127, zeros, 0, torch.qint8)
            self._packed = torch.ops.quantized.linear_prepack(rounded, None)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows, scales = self._rotation(inputs)
        # True keeps the inputs to 7 bits, without which the sums overflow on processors that lack VNNI.
        outputs = torch.ops.quantized.linear_dynamic(rows, self._packed, True).mul_(scales)
        return outputs if self.bias is None else outputs.add_(self.bias)


def use_eight_bits(model: Any) -> None:
    """Replace a float32 model's linear layers. The model can then decode, and nothing else."""
    rotations: dict[int, _Rotation] = {}
    for parent in list(model.modules()):
        if hasattr(parent, "lora_A") or isinstance(parent, torch.nn.ModuleDict):  # An adapter's own stay as they are.
            continue
        for name, layer in list(parent.named_children()):
            if type(layer) is torch.nn.Linear:
                rotation = rotations.setdefault(layer.in_features, _Rotation(layer.in_features))
                setattr(parent, name, _EightBitLinear(layer, rotation))
