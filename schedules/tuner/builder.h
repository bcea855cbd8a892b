// Turns knob values into bundles in a job's folder. It needs no GPU.
#pragma once

#include "schedules/tuner/keys.h"

namespace heddle::tuner {

/// Writes the inputs, and the outputs that the `cpu` target gives for them.
void write_job(const std::string& folder, const Definition& definition,
               const std::vector<Value>& inputs, double tolerance);

/// Compiles the candidates side by side. One that is refused, as for a limit of the GPU, has the
/// status "failed" and the cause.
std::vector<Record> build_candidates(const Tunable& op, const std::vector<Tensor>& placeholders,
                                     std::vector<Record> candidates, const std::string& folder);

}  // namespace heddle::tuner
