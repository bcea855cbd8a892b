// From the loops of a nest back to the axes of a definition.
#pragma once

#include "dsl/ir/ir.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

/// Under Tail::align, the loops run over the whole tiles of a row. The first iterations of the
/// outer one also take one element each from before or after those.
enum class Part { tiles, edges };
std::vector<Part> parts_of(const Stage& stage);

class Coordinates {
 public:
  /// `given` holds an int32 for some of the stage's loops: those of the nest, except that a stage
  /// computed inside another gives its own axes, whose splits Halide applies.
  Coordinates(const Stage& stage, const std::map<int, Expr>& given, Variant& variant,
              Part part = Part::tiles);

  /// Puts the loops in place of the axes in an expression of the definition.
  Expr bind(const Expr& e) const;

  /// Whether the axes that `e` uses are in range, and the others are not empty. This and the next
  /// are expressions of the loops.
  Expr guard_for(const Expr& e) const;
  /// Whether this iteration is one of the stage's elements, or of its terms.
  Expr guard(bool of_terms) const;

  /// The value of a loop of the nest.
  const Expr& value_of(int loop) const { return positions_[loop].value; }

  /// How many lanes `coordinate` numbers, if it is an axis that is bound to them whole; else 0.
  int lanes_along(const Expr& coordinate) const;

 private:
  struct Position {
    Expr value;  // in the narrowest type that holds it
    Expr exact;  // in the type of offsets, and with fuses in a form that bind() can undo
    std::set<size_t> guards;
    size_t end_guard = SIZE_MAX;       // the one among them that says value < extent
    Expr is_not_empty = const_true();  // as far as the loops leave that open
  };

  void choose_types(const std::map<int, Expr>& given, Variant& variant);
  void undo_split(const Relation& split, Variant& variant);
  void undo_aligned_split(const Relation& split, Part part, Variant& variant);
  Expr aligned(const Expr& offset) const;
  void undo_fuse(const Relation& fuse);
  Expr conjunction(const std::set<size_t>& guards) const;

  const Stage& stage_;
  Type offset_type_;
  std::vector<Type> types_;
  std::vector<Position> positions_;
  std::vector<Expr> guards_;
  std::vector<bool> guards_terms_;
  Expr row_start_, aligned_offset_;  // under Tail::align: of the axes, and of the loops
};

/// The element offset of `index` in `storage`.
Expr offset_in(const Storage& storage, const Index& index, const Variant& variant);

}  // namespace heddle::lower
