// All of Heddle's C++ API.
#pragma once

#include <heddle/accumulate.h>
#include <heddle/algebra.h>
#include <heddle/embedding.h>
#include <heddle/fold.h>
#include <heddle/gradients.h>
#include <heddle/halide_pipeline.h>
#include <heddle/math.h>
#include <heddle/ops.h>
#include <heddle/reduce.h>
#include <heddle/registry.h>
#include <heddle/scan.h>
#include <heddle/schedule.h>
#include <heddle/segments.h>
#include <heddle/tune.h>
#include <heddle/unnamed.h>
#include <heddle/warp.h>
