"""Whether two ways of taking a training step give the same loss and gradients."""

import math

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# The largest relative errors of the loss and of the gradient, by the coarser side's precision. Rounding tips some
# ReLUs and maxima of an untrained network, which moves its gradient far more than its loss.
TOLERANCES = {"float32": (1e-3, 0.05), "bf16": (0.05, 0.8)}


def require(condition, problem):
    """Unlike `assert`, it also holds under python -O."""
    if not condition:
        raise AssertionError(problem)


def take_step(module, batch, precision="float32"):
    """The loss and the gradient as one vector, on the CPU."""
    torch.manual_seed(0)
    with torch.autocast(batch.x.device.type, torch.bfloat16, enabled=precision == "bf16"):
        loss = module.losses(batch)["loss"]
    loss.backward()
    gradient = torch.cat([weight.grad.flatten() for weight in module.parameters() if weight.grad is not None])
    return loss.detach().cpu(), gradient.cpu()


def error(value, expected):
    """Relative, and infinite for NaN."""
    value, expected = torch.as_tensor(value).double(), torch.as_tensor(expected).double()
    return ((value - expected).norm() / expected.norm()).nan_to_num(math.inf).item()


def require_same_step(what, step, expected, precision):
    """Returns the errors in words."""
    errors = list(map(error, step, expected))
    words = f"{what}: loss off by {errors[0]:.0e}, gradient by {errors[1]:.0e}"
    limits = TOLERANCES[precision]
    require(errors[0] <= limits[0] and errors[1] <= limits[1], f"{words}; allowed are {limits[0]:g} and {limits[1]:g}")
    return words


class DrawnOnCpu(TorchFunctionMode):
    """A GPU makes other random numbers from a seed. Within this, augmentations and dropout take the CPU's."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.rand, torch.randint):
            return function(*args, **kwargs | {"device": "cpu"}).to(kwargs.get("device", "cpu"))
        if function is torch.randn_like:
            return torch.randn(args[0].shape).to(args[0])
        if function is F.dropout:
            return args[0] * function(torch.ones(args[0].shape), *args[1:], **kwargs).to(args[0])
        return function(*args, **kwargs)
