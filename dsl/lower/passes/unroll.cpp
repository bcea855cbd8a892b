#include "dsl/lower/passes/passes.h"

namespace heddle::lower {

Stmt unroll(const Stmt& s) {
  return rewrite_statements(s, [](const Stmt& statement) {
    const auto* loop = statement.as<For>();
    if (loop == nullptr || loop->for_type != ForType::Unrolled) return Stmt();
    std::vector<Stmt> copies;
    for (int i = 0; i < constant_value(loop->extent); ++i) {
      copies.push_back(LetStmt::make(loop->name, i, loop->body));
    }
    return sequence(copies);
  });
}

}  // namespace heddle::lower
