#include "dsl/module/module_state.h"
#include "runtime/driver.h"
#include "runtime/text.h"

namespace heddle {
namespace {

std::string value_text(const rt::Program& program, rt::ValueId id) {
  return program[id].code == rt::Opcode::constant ? std::to_string(program[id].constant)
                                                  : "size-dependent";
}

// A check's message, with its details where they are constant.
std::string check_text(const rt::Program& program, const rt::Check& check) {
  return filled_in(check.message, check.details, [&](rt::ValueId id) {
    return program[id].code == rt::Opcode::constant ? value_text(program, id) : "?";
  });
}

}  // namespace

std::string describe_plan(const rt::Plan& plan, const Target& target) {
  static constexpr std::array kRoles{"input", "output", "in place", "scalar"};
  std::ostringstream out;
  out << plan.name << " for " << target.name();
  if (target.kind == Target::Kind::cuda) {
    out << ", compiled by CUDA " << rt::cuda_version_text(static_cast<int>(plan.cuda_version));
  }
  if (!plan.codes.empty() && !plan.codes[0].cubins.empty()) {
    out << ", with machine code for "
        << join(plan.codes[0].cubins, ", ",
                [](const rt::Cubin& cubin) { return cat("sm_", cubin.arch); });
  }
  out << "\n\nsignature\n";
  for (const rt::Parameter& parameter : plan.parameters) {
    out << "  " << parameter.name << ": " << parameter.type_text << ", " << kRoles[parameter.role]
        << "\n";
  }
  out << "  workspace: " << value_text(plan.program, plan.workspace_bytes) << " bytes\n";
  for (const rt::Variant& variant : plan.variants) {
    out << "\nvariant " << variant.name << "\n";
    for (const rt::Check& guard : variant.guards)
      out << "  if " << check_text(variant.program, guard) << "\n";
    for (const rt::Launch& launch : variant.launches) {
      out << "  kernel " << launch.kernel << ": " << value_text(variant.program, launch.blocks)
          << " blocks of " << launch.threads << " threads, "
          << (launch.cluster_blocks > 1 ? cat("in clusters of ", launch.cluster_blocks, ", ") : "")
          << value_text(variant.program, launch.shared_bytes) << " bytes of shared memory\n";
    }
  }
  out << "\nschedule\n" << plan.schedule;
  return out.str();
}

}  // namespace heddle
