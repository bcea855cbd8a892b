#include <Halide.h>
