"""Folding frozen batch norm into the convolution before it, which saves passes over memory."""

import copy
from itertools import chain
from typing import Any

import torch
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import Tensor, nn


class _Folded(nn.Module):
    """A convolution and a frozen batch norm as one convolution. Both still get their gradients."""

    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.convolution, self.norm = convolution, norm

    def forward(self, images: Tensor) -> Tensor:
        convolution, norm = self.convolution, self.norm
        pixels = images.numel() // images.shape[1] // convolution.stride[0] ** 2
        if pixels * convolution.out_channels < convolution.weight.numel():
            # Scaling the weights would be more work than scaling the outputs.
            return norm(_convolve(convolution, images, convolution.weight, None))
        scale = norm.weight * (norm.get_buffer("running_var") + norm.eps).rsqrt()
        shift = norm.bias - norm.get_buffer("running_mean") * scale
        return _convolve(convolution, images, convolution.weight * scale.view(-1, 1, 1, 1), shift)


def _suits_winograd(layer: nn.Conv2d, images: Tensor) -> bool:
    geometry = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
    return (
        geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and images.is_cpu
        and images.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
        # Below these sizes, transforming the filters costs more than it saves.
        and min(images.shape[2:]) >= 4
        and images.numel() // images.shape[1] >= layer.in_channels >= 32
    )


def _convolve(layer: nn.Conv2d, images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not _suits_winograd(layer, images):
        geometry: tuple[Any, ...] = layer.stride, layer.padding, layer.dilation, layer.groups
        return nn.functional.conv2d(images, weight, bias, *geometry)
    from rovebench.methods.networks.winograd import (
        winograd_convolution,  # a GPU machine needs no numba
    )

    outputs = winograd_convolution(images, weight)
    return outputs if bias is None else outputs.add_(bias.view(-1, 1, 1))


def _neighbours(module: nn.Module) -> list[tuple[nn.Module, str, str]]:
    """List the layers of which the second is known to be the only reader of the first."""
    if type(module).__module__ == "transformers.models.resnet.modeling_resnet":
        return [(module, "convolution", "normalization")]
    if type(module) not in (ResNet, BasicBlock, Bottleneck):
        return []
    pairs = [(module, f"conv{number}", f"bn{number}") for number in (1, 2, 3)]
    if isinstance(shortcut := getattr(module, "downsample", None), nn.Sequential):
        pairs.append((shortcut, str(len(shortcut) - 2), str(len(shortcut) - 1)))
    return pairs


def folded(model: nn.Module) -> nn.Module:
    """Return a faster twin that shares the model's parameters. Only ResNets change."""
    shared = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    twin = copy.deepcopy(model, shared)
    for owner, first, second in [pair for part in twin.modules() for pair in _neighbours(part)]:
        convolution, norm = getattr(owner, first, None), getattr(owner, second, None)
        if (
            type(convolution) is nn.Conv2d
            and convolution.bias is None
            and convolution.padding_mode == "zeros"
            and type(norm) is nn.BatchNorm2d
        ):
            setattr(owner, first, _Folded(convolution, norm))
            setattr(owner, second, nn.Identity())
    return twin
