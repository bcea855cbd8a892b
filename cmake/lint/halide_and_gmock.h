#include <Halide.h>
#include <gmock/gmock.h>
