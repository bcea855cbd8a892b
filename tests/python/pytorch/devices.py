import torch

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def floats(*shape, device, dtype=torch.float64, seed=0):
    """Leaves of a graph. They are the same on each device."""
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))
    return values.to(device, dtype).requires_grad_()
