"""The benchmark of the `cpu` target."""

import os

# Before PyTorch starts, so that the workloads are made on the CPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
