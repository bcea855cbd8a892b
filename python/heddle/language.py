"""The names of the package that need the compiler."""

# ruff: noqa: I001
# fmt: off
from .dsl.compiled import Compiled, Target, build, in_place
from .dsl.define import (
    Reducer, Requirement, compute, materialize, placeholder, reduce, reduce_axis, scan, scan_total,
)
from .dsl.derivatives import custom_gradient, gradients, split_gradients, stop_gradient
from .dsl.elementwise import where
from .dsl.entries import Placed, accumulate, combine_into, group_entries, place, place_into
from .dsl.expr import (
    Expr, Number, Scalar, Size, approx_exp, cast, check_data, check_index, fma, fold, if_then_else,
    likely, partition_point, random_uniform, random_word, rarely, reinterpret, row_major_position,
    saturating_cast, unravel,
)
from .dsl.functions import (
    abs, acos, acosh, asin, asinh, atan, atan2, atanh, ceil, clamp, copysign, cos, cosh, erf, erfc,
    exp, exp2, expm1, floor, fmod, gelu, isinf, isnan, log, log1p, log2, maximum, minimum, pow,
    relu, round, round_stochastically, rsqrt, sigmoid, silu, sin, sinh, softplus, sqrt, tan, tanh,
    trunc,
)
from .dsl.library import (
    Bags, NewRows, Rows, embedding_bag, embedding_bag_backward, ensemble_rowwise_adagrad,
    group_bags, group_scatter, masked_scatter_backward, masked_select, pad, pad_backward,
    rowwise_adagrad, update_rows,
)
from .dsl.pictures import heat_map
from .dsl.schedule import Schedule, Stage, default_schedule
from .dsl.segments import (
    Grouping, Keyed, Segments, group_by, group_keyed, grouping_placeholder, reduce_segments,
    segments_of,
)
from .dsl.tensor import (
    Tensor, arange, cat, full, full_like, ones, ones_like, stack, uniform, zeros, zeros_like,
)
from .dsl.tuning import TuneOptions, TuneResult
from .dsl.warp import (
    all_lanes, any_lane, ballot, broadcast, shuffle, shuffle_down, shuffle_up, shuffle_xor,
)
from .operators.decorator import Operator, operator
from .operators.tracing import Scheduled

# Type checkers hide a name that is only imported.
__all__ = [
    "Bags", "Compiled", "Expr", "Grouping", "Keyed", "NewRows", "Number", "Operator", "Placed",
    "Reducer", "Requirement", "Rows", "Scalar", "Schedule", "Scheduled", "Segments", "Size",
    "Stage", "Target", "Tensor", "TuneOptions", "TuneResult", "abs", "accumulate", "acos", "acosh",
    "all_lanes", "any_lane", "approx_exp", "arange", "asin", "asinh", "atan", "atan2", "atanh",
    "ballot", "broadcast", "build", "cast", "cat", "ceil", "check_data", "check_index", "clamp",
    "combine_into", "compute", "copysign", "cos", "cosh", "custom_gradient", "default_schedule",
    "embedding_bag", "embedding_bag_backward", "ensemble_rowwise_adagrad", "erf", "erfc", "exp",
    "exp2", "expm1", "floor", "fma", "fmod", "fold", "full", "full_like", "gelu", "gradients",
    "group_bags", "group_by", "group_entries", "group_keyed", "group_scatter",
    "grouping_placeholder", "heat_map", "if_then_else", "in_place", "isinf", "isnan", "likely",
    "log", "log1p", "log2", "masked_scatter_backward", "masked_select", "materialize", "maximum",
    "minimum", "ones", "ones_like", "operator", "pad", "pad_backward", "partition_point", "place",
    "place_into", "placeholder", "pow", "random_uniform", "random_word", "rarely", "reduce",
    "reduce_axis", "reduce_segments", "reinterpret", "relu", "round", "round_stochastically",
    "row_major_position", "rowwise_adagrad", "rsqrt", "saturating_cast", "scan", "scan_total",
    "segments_of", "shuffle", "shuffle_down", "shuffle_up", "shuffle_xor", "sigmoid", "silu", "sin",
    "sinh", "softplus", "split_gradients", "sqrt", "stack", "stop_gradient", "tan", "tanh", "trunc",
    "uniform", "unravel", "update_rows", "where", "zeros", "zeros_like",
]
