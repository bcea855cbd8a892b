"""What may be watching a call in PyTorch. It has no public way to ask that is cheap enough."""

import torch

from ..dsl.binding import refusal

if not hasattr(torch.library, "register_autograd"):
    raise refusal(f"an operator needs PyTorch 2.4 or later, but this is {torch.__version__}")

PLAIN = torch.Tensor, torch.nn.Parameter
modes = torch._C._len_torch_dispatch_stack
transforms = torch._C._are_functorch_transforms_active
jit_trace = torch._C._get_tracing_state
forward_mode = torch.autograd.forward_ad
