"""The names of the package that need the compiler."""

# ruff: noqa: F401, I001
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
    Tensor, arange, cat, full, full_like, ones, stack, uniform, zeros, zeros_like,
)
from .dsl.tuning import TuneOptions, TuneResult
from .dsl.warp import (
    all_lanes, any_lane, ballot, broadcast, shuffle, shuffle_down, shuffle_up, shuffle_xor,
)
from .operators.decorator import Operator, operator
from .operators.tracing import Scheduled
