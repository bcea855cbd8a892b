// All of Heddle's C++ API.
#pragma once

#include <heddle/halide_pipeline.h>
#include <heddle/math.h>
#include <heddle/ops.h>
#include <heddle/reduce.h>
#include <heddle/scan.h>
#include <heddle/schedule.h>
#include <heddle/warp.h>
