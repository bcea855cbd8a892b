#include "tests/properties/expressions/random_tree.h"

#include <algorithm>

#include "runtime/text.h"
#include "tests/properties/expressions/edge_values.h"

namespace heddle::test::expressions {
namespace {

using Form = Node::Form;

Tree operation(const Operator& op, const Kind& kind, std::vector<Tree> operands) {
  return tree_of({Form::operation, kind, "", 0, &op, std::move(operands)});
}

// Of the type of the first operand.
Tree written(const std::string& text, const std::vector<Tree>& operands) {
  return operation(operator_written(text), operands[0]->kind, operands);
}

Tree cast_to(const Kind& kind, const Tree& tree) {
  return tree->kind == kind ? tree : operation(operator_written("cast(type, a)"), kind, {tree});
}

// The order in which a call's arguments are evaluated is the compiler's choice, so two draws are
// either two statements or in one list in braces.
class Grower {
 public:
  Grower(bool has_rows, Dice& dice) : has_rows_(has_rows), dice_(dice) {
    // Rules on coordinates, on scalars or on constants fire only if a tree has little else.
    leaves_ = dice.pick<std::vector<Form>>({
        {Form::load},
        {Form::load},
        {Form::load, Form::load, Form::load, Form::scalar, Form::literal},
        {Form::load, Form::load, Form::scalar, Form::coordinate, Form::size, Form::literal},
        {Form::load, Form::coordinate},
        {Form::coordinate, Form::coordinate, Form::scalar, Form::size},
        {Form::coordinate, Form::coordinate, Form::scalar},
        {dice.one_in(2) ? Form::scalar : Form::literal},
    });
  }

  Tree root(const Kind& kind) {
    const int depth = dice_.pick<int>({1, 2, 2, 3, 3, 3, 4});
    // An inexact value could tip a comparison or a cast, so it is only ever the result.
    if (kind.is_float() && dice_.one_in(3)) return any_operation(kind, std::min(depth, 2), false);
    return branch(kind, depth);
  }

 private:
  Tree grow(const Kind& kind, int depth) {
    if (dice_.one_in(4)) {
      std::vector<Tree> earlier;
      std::copy_if(grown_.begin(), grown_.end(), std::back_inserter(earlier),
                   [&](const Tree& tree) { return tree->kind == kind; });
      if (!earlier.empty()) return dice_.pick(earlier);
    }
    if (depth <= 0 || dice_.one_in(5)) return grown_.emplace_back(leaf(kind, dice_.pick(leaves_)));
    return grown_.emplace_back(maybe_staged(branch(kind, depth)));
  }

  Tree maybe_staged(const Tree& tree) {
    if (!dice_.one_in(8)) return tree;
    const Form form = dice_.one_in(5) ? Form::stored_stage : Form::inlined_stage;
    return tree_of({form, tree->kind, "", 0, nullptr, {tree}});
  }

  Tree branch(const Kind& kind, int depth) {
    if (!dice_.one_in(3)) return any_operation(kind, depth, true);
    if (dice_.one_in(5)) return chain_of_casts(kind, depth);
    if (kind.is_bool()) return comparison(depth);
    if (kind.is_integer() && dice_.one_in(8)) return cast_to(kind, position_or_number());
    return kind.is_integer() && dice_.one_in(3) ? cast_to(kind, position()) : idiom(kind, depth);
  }

  Tree any_operation(const Kind& kind, int depth, bool is_exact) {
    std::vector<const Operator*> candidates;
    for (const Operator& op : all_operators()) {
      const auto gives_kind = [&](const Signature& each) { return each.result == kind; };
      if (op.is_exact() == is_exact &&
          std::any_of(op.signatures.begin(), op.signatures.end(), gives_kind))
        candidates.insert(candidates.end(), op.weight, &op);
    }
    const Operator& op = *dice_.pick(candidates);
    std::vector<Tree> operands;
    for (const Kind& each : operand_kinds(op, kind)) {
      const bool is_number = !each.is_bool() && dice_.one_in(operands.empty() ? 12 : 3);
      operands.push_back(is_number ? number(each) : grow(each, depth - 1));
    }
    const std::optional<Kind> literal = op.literal_kind();
    const Number value = literal ? literal_beside(operands.back()->kind, *literal) : 0;
    return tree_of({Form::operation, kind, "", value, &op, operands});
  }

  // An integer must fit the integer beside it. An edge of the other's type makes ties.
  Number literal_beside(const Kind& other, const Kind& kind) {
    const Kind& source =
        (kind.is_integer() && other.is_integer()) || dice_.one_in(3) ? other : kind;
    const Number value = dice_.one_in(2) ? edge_value(source, dice_) : small_value(source, dice_);
    return kind.is_float() ? rounded(kind, value) : saturated(kind, value);
  }

  Kinds operand_kinds(const Operator& op, const Kind& result) {
    const Kind favourite = random_kind(dice_);
    std::vector<Kinds> possible, favoured;
    for (const Signature& signature : op.signatures) {
      if (signature.result != result) continue;
      (signature.operands[0] == favourite ? favoured : possible).push_back(signature.operands);
    }
    return dice_.pick(favoured.empty() ? possible : favoured);
  }

  Tree leaf(const Kind& kind, Form form) {
    const bool is_first = dice_.one_in(2);
    const bool is_of_rows = has_rows_ && dice_.one_in(3);
    switch (form) {
      case Form::load: return tree_of({form, kind, cat(kind.name, is_first ? "_x" : "_y")});
      case Form::scalar:
        if (!can_be_scalar(kind)) return cast_to(kind, leaf(kind.is_float() ? kF32 : kI32, form));
        if (kind == kI32 && dice_.one_in(3)) return tree_of({form, kind, kLimit});
        return tree_of({form, kind, cat(kind.name, is_first ? "_s" : "_t")});
      case Form::size: return cast_to(kind, tree_of({form, kI32, is_of_rows ? "rows" : "n"}));
      case Form::coordinate: return cast_to(kind, tree_of({form, kI32, is_of_rows ? "i" : "j"}));
      default: return constant(kind, edge_value(kind, dice_));
    }
  }

  Tree constant(const Kind& kind, Number value) {
    const bool fits_double = is_same(rounded(kF64, value), value);
    // Halide cannot make an fp8 constant.
    const bool is_heddles = kind.is_fp8() || (fits_double && dice_.one_in(3));
    return tree_of({is_heddles ? Form::constant : Form::literal, kind, "", value});
  }

  Tree small(const Kind& kind) { return constant(kind, small_value(kind, dice_)); }
  Tree number(const Kind& kind) {
    return dice_.one_in(3) ? leaf(kind, Form::literal) : small(kind);
  }

  Tree one_of(const std::vector<std::string>& texts, const std::vector<Tree>& operands) {
    return written(dice_.pick(texts), operands);
  }

  // The rest are the shapes that rewrites fire on.

  Tree offset(const Tree& tree) { return one_of({"a + b", "a - b"}, {tree, number(tree->kind)}); }
  Tree scaled(const Tree& tree) { return one_of({"a * b", "a / b"}, {tree, number(tree->kind)}); }
  Tree extreme(const std::vector<Tree>& pair) { return one_of({"min(a, b)", "max(a, b)"}, pair); }

  Tree idiom(const Kind& kind, int depth) {
    const Tree a = grow(kind, depth - 1), b = grow(kind, depth - 2), k = number(kind);
    switch (dice_.between(0, 8)) {
      case 0: return written("a + b", {extreme({written("a - b", {a, k}), b}), k});
      case 1: return extreme({offset(a), offset(dice_.one_in(2) ? a : b)});
      case 2: return extreme({scaled(a), dice_.one_in(2) ? k : written("a * b", {b, k})});
      case 3:
        return one_of({"a / b", "a % b"}, {written("a + b", {written("a * b", {a, k}), b}), k});
      case 4: return scaled(dice_.one_in(2) ? offset(a) : scaled(a));
      case 5: return written("a - b", {one_of({"a + b", "min(a, b)", "max(a, b)"}, {a, b}), a});
      case 6: return offset(offset(a));
      default: {
        const Tree other = number(kind);
        const bool is_ordered = k->value <= other->value;
        return written("clamp(a, b, c)", {a, is_ordered ? k : other, is_ordered ? other : k});
      }
    }
  }

  Tree position() {
    Tree tree = leaf(dice_.one_in(6) ? kI64 : kI32, Form::coordinate);
    const Kind kind = tree->kind;
    for (int steps = dice_.between(0, 2); steps > 0; --steps) {
      tree = one_of({"a + b", "a + b", "a - b", "a * b", "a / b", "a / b", "a % b", "a >> b",
                     "a << b", "a & b", "a | b", "a ^ b", "min(a, b)", "max(a, b)"},
                    {tree, dice_.one_in(4) ? leaf(kind, Form::scalar) : number(kind)});
    }
    // Terms of one coordinate have their coefficients added up.
    if (dice_.one_in(4)) {
      tree = one_of({"a + b", "a + b", "a - b", "min(a, b)", "max(a, b)"},
                    {scaled(tree), dice_.one_in(2) ? tree : scaled(tree)});
    }
    return tree;
  }

  Tree position_or_number() {
    std::vector<Tree> operands{comparison(1),
                               dice_.one_in(2) ? position() : offset(leaf(kI32, Form::coordinate))};
    const Kind kind = operands[1]->kind;
    operands.push_back(dice_.one_in(4) ? small(kind) : leaf(kind, Form::literal));
    if (dice_.one_in(3)) std::swap(operands[1], operands[2]);
    const Tree choice = operation(operator_written("select(a, b, c)"), kind, operands);
    return dice_.one_in(3) ? scaled(choice) : choice;
  }

  Tree comparison(int depth) {
    std::vector<Tree> sides;
    if (dice_.one_in(2)) {
      sides = {position()};
      const Form form = dice_.pick<Form>({Form::scalar, Form::scalar, Form::size, Form::literal});
      const Tree bound = leaf(sides[0]->kind, form);
      sides.push_back(dice_.one_in(4) ? offset(bound) : bound);
    } else {
      const Kind kind = dice_.one_in(2) ? kI32 : dice_.pick<Kind>({kI8, kI64, kI64, kU32, kF32});
      const Tree a = grow(kind, depth - 1), b = dice_.one_in(3) ? number(kind) : grow(kind, 0);
      sides = {dice_.one_in(3) ? scaled(a) : offset(a), dice_.one_in(4) ? offset(b) : b};
    }
    if (dice_.one_in(3)) std::swap(sides[0], sides[1]);
    const auto text =
        dice_.pick<std::string>({"a < b", "a < b", "a <= b", "a > b", "a >= b", "a == b"});
    return operation(operator_written(text), kBool, sides);
  }

  Tree chain_of_casts(const Kind& kind, int depth) {
    Tree tree = grow(dice_.pick(all_kinds()), depth - 2);
    for (int casts = dice_.between(1, 2); casts > 0; --casts)
      tree = maybe_staged(cast_to(dice_.pick(all_kinds()), tree));
    return cast_to(kind, tree);
  }

  bool has_rows_;
  Dice& dice_;
  std::vector<Form> leaves_;
  std::vector<Tree> grown_;
};

}  // namespace

Kind random_kind(Dice& dice) {
  if (dice.one_in(2)) return dice.pick(all_kinds());
  return dice.pick<Kind>({kI32, kI32, kI32, kI32, kI64, kBool, kBool, kF32, kF32, kBf16});
}

Tree random_tree(const Kind& kind, bool has_rows, Dice& dice) {
  return Grower(has_rows, dice).root(kind);
}

bool can_be_scalar(const Kind& kind) {
  return kind.is_bool() || kind.bits >= 32;
}

}  // namespace heddle::test::expressions
