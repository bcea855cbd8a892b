#include "dsl/lower/cpu/tiles.h"

namespace heddle::lower {
namespace {

class OutsideCall {
 public:
  OutsideCall(Variant& variant, const Stage& root)
      : variant_(variant), root_(root), node_(*root.definition), input_(node_.reads[0].node()) {}

  CpuKernel sort() {
    const Sort& sort = *node_.as<Sort>();
    const Expr count = root_.tensor.size(0);
    return {
        call(kSortOnCpu, {address(input_, 0), address(input_, 1), address(input_, 2),
                          address(node_, Sort::entries), address(node_, Sort::second_words),
                          address(node_, Sort::starts), address(node_, Sort::groups),
                          scratch(product({count, 8})), cast(i32, count), cast(i32, sort.key_count),
                          cast(i32, node_.outputs[Sort::starts].shape[0] > 0)}),
        wide(1)};
  }

  // See sort_stored_rows.
  CpuKernel sort_rows() {
    const RowSort& sort = *node_.as<RowSort>();
    const Expr length = wide(node_.domain.back());
    const Expr rows = product({node_.domain.begin(), node_.domain.end() - 1});
    const Expr per_task = folded(max(kPointsPerTask / max(length, 1), 1));
    const Expr tasks = ceil_div(rows, per_task), task = variable(kTaskOnCpu, i64);
    const int word_bytes = node_.type().bytes(), words = static_cast<int>(node_.outputs.size());
    const Expr room = product({length, 2 * words * word_bytes});
    return {call(kSortRowsOnCpu,
                 {address(input_, 0), address(input_, 1), address(node_, 0), address(node_, 1),
                  scratch(product({tasks, room})) + task * room, task * per_task,
                  min((task + 1) * per_task, rows), cast(i32, length),
                  cast(i32, node_.shape().back()), word_bytes, sort.key_shift, sort.key_bits}),
            tasks};
  }

  CpuKernel sum_bins() {
    Values rows;
    for (size_t row = 0; row < node_.outputs.size(); ++row) rows.push_back(address(node_, row));
    const Type term = input_.outputs[1].type;
    const Expr bins = root_.tensor.size(0), count = input_.shape()[0];
    // Each thread has sums of its own, which must be few beside its terms.
    constexpr int kTermsForASum = 8, kMostThreads = 8;
    const Expr enough = max(wide(bins) * kTermsForASum, kPointsPerTask);
    const Expr threads = folded(min(max(wide(count) / enough, 1), kMostThreads));
    const int fraction = !term.is_float() ? 0 : is_half(term) ? fraction_bits(term) : 23;
    return {
        call(kSumBinsOnCpu, {address(input_, 0), address(input_, 1),
                             Call::make(Halide::Handle(), Call::make_struct, rows, Call::Intrinsic),
                             scratch(product({bins, threads, term.is_float() ? 16 : 0})),
                             cast(i32, count), cast(i32, bins), fraction, cast(i32, threads)}),
        wide(1)};
  }

 private:
  // 0 for a tensor that is not there.
  Expr address(const Node& node, size_t output) const {
    if (output >= node.outputs.size()) return wide(0);
    const Tensor tensor = tensor_of(node.shared_from_this(), output);
    if (variant_.graph().find(tensor) == nullptr) return wide(0);
    return variable(variant_.storage(tensor).buffer(), i64);
  }

  Expr scratch(const Expr& bytes) { return variant_.allocate("cpu#" + root_.name, bytes); }

  static Stmt call(const char* function, const Values& arguments) {
    return Evaluate::make(Call::make(i32, function, arguments, Call::Extern));
  }

  Variant& variant_;
  const Stage& root_;
  const Node &node_, &input_;
};

}  // namespace

CpuKernel lower_to_outside_call(Variant& variant, const Stage& root) {
  OutsideCall call(variant, root);
  if (root.definition->is<Sort>()) return call.sort();
  return root.definition->is<RowSort>() ? call.sort_rows() : call.sum_bins();
}

}  // namespace heddle::lower
