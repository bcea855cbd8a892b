#include "dsl/ir/verifier.h"

#include <gmock/gmock.h>

#include "dsl/ir/folds.h"
#include "dsl/ir/sealed.h"

namespace heddle::ir {
namespace {

std::string flaw(const Stmt& s, Forms forms = 0) {
  return find_flaw(s, forms, [](const std::string& name) { return name == "y" || name == "n"; });
}

Stmt stored(const Expr& value) {
  return make_store("y", value, all_lanes(value.type()));
}

Stmt loop(ForType type, const Expr& first, const Expr& extent, const Stmt& body = stored(1)) {
  return For::make("i", first, extent, type, Halide::Partition::Never, Halide::DeviceAPI::None,
                   body);
}

TEST(Verifier, FindsWhatIsUsedOutsideItsDefinition) {
  const Stmt use = stored(variable("a") + 1);
  EXPECT_EQ(flaw(LetStmt::make("a", variable("n"), use)), "");
  EXPECT_EQ(flaw(Block::make(LetStmt::make("a", 1, use), use)), "a is not defined");
  EXPECT_EQ(flaw(LetStmt::make("a", 1.0f, use)), "a is defined as float32, but used as int32");
  EXPECT_EQ(flaw(stored(make_load(f32, "z", 0))), "the buffer z is not allocated");
}

TEST(Verifier, HoldsAStatementOnlyToTheFormsThatAreAskedFor) {
  const Expr n = variable("n");
  const Stmt named = LetStmt::make("a", n, stored(variable("a")));
  const std::vector<std::tuple<Form, Stmt, std::string>> cases{
      {kAccesses, stored(load_call(f32, "y", 0, const_true())), "a call to load is still there"},
      {kCountedLoops, loop(ForType::Serial, 1, 4), "the start of loop i is still there"},
      {kCountedLoops, loop(ForType::Vectorized, 0, n),
       "the varying extent of loop i is still there"},
      {kOneThread, loop(ForType::GPUThread, 0, 4), "the bound loop i is still there"},
      {kMasks, loop(ForType::Vectorized, 0, 4, IfThenElse::make(n > 0, stored(1))),
       "a branch inside a vector loop is still there"},
      {kUnrolled, loop(ForType::Unrolled, 0, 4), "the unrolled loop i is still there"},
      {kFlat, stored(Let::make("a", n, variable("a"))),
       "the let of a inside an expression is still there"},
      {kFlat, Block::make(named, named), "a is defined twice"},
      {kVectors, loop(ForType::Vectorized, 0, 4), "the vector loop i is still there"},
      {kFoldLoops, stored(Fold{0, n, {0}, {1}}.results()[0]),
       "a call to fold_result is still there"},
      {kShuffles, stored(call_to(Intrinsic::all_reduce, i32, {n}, {0})),
       "a call to all_reduce is still there"},
      {kOpened, stored(seal(min(n, 3))), "a call to sealed_min is still there"}};
  for (const auto& [form, statement, message] : cases) {
    EXPECT_EQ(flaw(statement, form), message);
    EXPECT_EQ(flaw(statement), "") << message;
  }
  EXPECT_EQ(flaw(stored(seal(n + 3)), kOpened), "");
}

}  // namespace
}  // namespace heddle::ir
