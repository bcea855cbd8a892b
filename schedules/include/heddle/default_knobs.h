// A record lists only the knobs that were set. Its operator knows the values of the others.
#pragma once

#include <heddle/tune.h>

namespace heddle {

/// The records of one search of `op`, with those values written out, for a report. It leaves out a
/// knob whose default differs between kernels, and does not change an outdated record, or the
/// records of another operator.
std::vector<Record> with_default_knobs(const Tunable& op, std::vector<Record> search);

}  // namespace heddle
