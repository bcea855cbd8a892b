#include "dsl/lower/halide/seam.h"

namespace heddle::lower {
namespace {

// Ends Halide's lowering at the seam.
struct Lowered : std::exception {
  explicit Lowered(Stmt s) : statement(std::move(s)) {}

  Stmt statement;
};

class Seam : public IRMutator {
  using IRMutator::mutate;
  Stmt mutate(const Stmt& s) override { throw Lowered(s); }
};

}  // namespace

Stmt lower_with_halide(const Halide::Func& output, const Halide::Target& target) {
#ifdef __SANITIZE_ADDRESS__
  // Halide otherwise lowers on a stack of its own, where ASan cannot follow an exception.
  Halide::set_compiler_stack_size(0);
#endif
  Seam seam;
  try {
    Halide::Internal::lower({output.function()}, "heddle", target, {},
                            Halide::LinkageType::External, {}, false, {&seam});
  } catch (const Lowered& lowered) {
    return lowered.statement;
  }
  fail(HEDDLE_ERROR_INTERNAL, "Halide did not run the custom lowering pass");
}

}  // namespace heddle::lower
