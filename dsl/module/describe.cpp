#include <set>

#include "dsl/module/module_state.h"
#include "runtime/architectures.h"
#include "runtime/driver.h"
#include "runtime/images.h"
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

std::string heading_and_signature(const rt::Plan& plan, const Target& target) {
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
  return out.str();
}

// In lines of a terminal's width, and no more of them than `most_lines`.
std::string wrapped(const std::vector<std::string>& names, int most_lines) {
  constexpr size_t kWidth = 78;
  std::string text, line = " ";
  for (size_t at = 0; at < names.size(); ++at) {
    if (line.size() > 1 && line.size() + names[at].size() > kWidth) {
      text += std::exchange(line, " ") + "\n";
      if (--most_lines == 0) return cat(text, "  and ", names.size() - at, " more\n");
    }
    line += " " + names[at];
  }
  return text + line + "\n";
}

std::string needs_text(const rt::Plan& plan) {
  int cuda_version = rt::kLeastCudaVersion;
  for (const rt::Code& code : plan.codes)
    cuda_version = std::max(cuda_version, rt::cuda_version_for_ptx(rt::ptx_version_of(code.ptx)));
  return cat("\nneeds\n  sm_", plan.arch, " or later, and for its PTX a driver for CUDA ",
             rt::cuda_version_text(cuda_version), " or later\n",
             plan.faults.empty() ? "" : "  a status block, since it checks its data\n");
}

}  // namespace

std::string summarize_plan(const rt::Plan& plan, const Target& target) {
  std::vector<std::string> names;
  std::set<size_t> launches;
  for (const rt::Variant& variant : plan.variants) {
    names.push_back(variant.name);
    launches.insert(variant.launches.size());
  }
  const size_t least = *launches.begin(), most = *launches.rbegin();
  return cat(heading_and_signature(plan, target),
             target.kind == Target::Kind::cuda ? needs_text(plan) : "", "\nvariants, of ",
             least < most ? cat(least, " to ") : "", most, most == 1 ? " kernel" : " kernels",
             " each\n", wrapped(names, 4));
}

std::string describe_plan(const rt::Plan& plan, const Target& target) {
  std::ostringstream out;
  out << heading_and_signature(plan, target);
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
