#include "dsl/lower/expand_reads.h"

#include "dsl/lower/definitions.h"
#include "dsl/lower/markers.h"

namespace heddle::lower {
namespace {

bool same_index(const Index& a, const Index& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), same_expr);
}

// Expands what is evaluated under one condition. Each side of an if_then_else gets its own.
class Expander : public IRGraphMutator {
 public:
  Expander(const StageContext& context, Expr condition, Expander* outer)
      : context_(context),
        graph_(context.variant.graph()),
        condition_(std::move(condition)),
        outer_(outer) {}

  using IRGraphMutator::mutate;

  Expr element(const TensorNode& node, const Index& index) {
    const Expr exchanged = exchange(node, index);
    return exchanged.defined() ? exchanged : mutate(at_index(node, element_of(node), index));
  }

 private:
  using IRGraphMutator::visit;

  Expr visit(const Variable* op) override {
    const auto& reads = context_.variant.signature().scalar_reads;
    const auto read = op->param.defined() ? reads.find(op->name) : reads.end();
    return read == reads.end() ? op : read->second;
  }

  Expr visit(const Call* op) override {
    if (op->is_intrinsic(Call::if_then_else)) return expand_choice(op);
    if (op->is_intrinsic(Call::unsafe_promise_clamped)) return mutate(op->args[0]);
    if (Call::as_tag(op) != nullptr) {
      const Expr value = mutate(op->args[0]);
      const bool holds =
          value.type().is_bool() && context_.variant.assume(value, Assumption::typical_size);
      return holds ? const_true() : value;
    }
    const Expr call = IRGraphMutator::visit(op);
    const auto read = as_read(call);
    if (!read || context_.attached.count(read->id) > 0) return call;
    // A read that is made anyway, under a weaker condition, serves here too.
    for (const Expander* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto known = scope->reads_.find(call);
      if (known != scope->reads_.end()) return known->second;
    }
    return reads_[call] = expand(*read);
  }

  Expr expand_choice(const Call* choice) {
    const Expr taken = mutate(choice->args[0]);
    if (const auto known = constant_value(taken)) return mutate(choice->args[*known != 0 ? 1 : 2]);
    const Expr then_value =
        Expander(context_, both(condition_, taken), this).mutate(choice->args[1]);
    const Expr else_value =
        Expander(context_, both(condition_, !taken), this).mutate(choice->args[2]);
    return Select::make(taken, then_value, else_value);
  }

  Expr expand(const Read& read) {
    const Stage* producer = graph_.find(read.id);
    if (producer == nullptr || producer->placement == Placement::root) return load(read);
    return element(*producer->definition, read.index);
  }

  Expr load(const Read& read) const {
    const Storage& storage = context_.variant.storage(read.id);
    if (storage.is_written && graph_.find(read.id) == nullptr) check_overwritten(storage, read);
    const Expr offset = offset_in(storage, read.index, context_.variant);
    const Expr guard = context_.coordinates.guard_for(offset == 0 && condition_);
    return load_marker(storage.type, storage.buffer(), offset, both(guard, condition_));
  }

  // An in-place argument holds its old values only until its new ones are stored.
  void check_overwritten(const Storage& storage, const Read& read) const {
    const Stage& reader = graph_.root_of(context_.stage);
    for (const Stage& writer : graph_.stages) {
      if (!graph_.is_output(writer.tensor) || &writer > &reader ||
          context_.variant.storage(writer.tensor.node().id).name != storage.name) {
        continue;
      }
      Index own = writer.definition->coordinates();
      own.resize(writer.definition->rank());
      if (&writer == &context_.stage && same_index(read.index, own)) return;
      refuse_schedule(graph_, context_.stage,
                      cat("it races with ", writer.name, ", which overwrites the elements of ",
                          storage.name, " that it reads"),
                      "read them in an earlier kernel with compute_root, or do not run in place");
    }
  }

  // A collective whose axis lies across the lanes is a shuffle or a vote.
  Expr exchange(const TensorNode& node, const Index& index) {
    if (!node.exchange) return {};
    const Expr& own_lane = index[node.exchange->axis];
    const int lanes = context_.coordinates.lanes_along(own_lane);
    if (lanes == 0 || constant_value(node.shape[node.exchange->axis]) != lanes) return {};
    const std::string& lane_name = own_lane.as<Variable>()->name;
    for (const Expr& other : index) {
      if (&other != &own_lane && uses(other, lane_name)) return {};
    }
    if (uses(condition_, lane_name)) {
      refuse_schedule(
          graph_, context_.stage,
          cat("the collective ", node.name, " is under divergence: all ", lanes,
              " lanes must reach it, but an if_then_else around it depends on the lane"),
          "use select there, which evaluates both sides");
    }
    const Expr operand = mutate(at_index(node, node.exchange->operand, index));
    const int width = next_power_of_two(lanes);
    if (node.exchange->source.defined()) {
      return shuffle_marker(operand, mutate(at_index(node, node.exchange->source, index)), width);
    }
    const Expr votes = marker(u32, kBallot, std::to_string(width), {operand});
    return lanes == width ? votes : votes & make_const(u32, (int64_t{1} << lanes) - 1);
  }

  const StageContext& context_;
  const StageGraph& graph_;
  Expr condition_;
  Expander* outer_;
  std::map<Expr, Expr, IRGraphDeepCompare> reads_;
};

Expr in_loops(const Expr& expanded, const StageContext& context) {
  return rewrite(context.coordinates.bind(expanded), [&](const Expr& node) {
    const auto read = as_read(node);
    if (!read) return Expr();
    const Layout& layout = context.variant.graph().find(read->id)->tensor.layout();
    Index innermost_first;
    for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
      innermost_first.push_back(read->index[*axis]);
    }
    return Call::make(context.attached.at(read->id), innermost_first);
  });
}

}  // namespace

Expr expand_reads(const Expr& e, const StageContext& context) {
  return in_loops(Expander(context, const_true(), nullptr).mutate(e), context);
}

Expr expand_element(const StageContext& context) {
  const TensorNode& node = *context.stage.definition;
  return in_loops(Expander(context, const_true(), nullptr).element(node, node.coordinates()), context);
}

}  // namespace heddle::lower
