// The `heddle` command adds no operators to the library's.
#include <heddle/command.h>

void heddle_add_operators(std::vector<heddle::cli::Operator>& /*operators*/) {}
