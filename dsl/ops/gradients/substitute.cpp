// An operator is applied again, and not copied node by node, so that its record stays true.
#include "dsl/ops/gradients/substitute.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/ops/composites/operators.h"
#include "dsl/ops/gradients/custom_gradient.h"
#include "dsl/ops/gradients/reads/domain.h"
#include "dsl/ops/library/padding.h"

namespace heddle::autodiff {

using namespace ir;
using graph::id_of;

namespace {

template <typename Kind>
const Kind* record_of(const Tensor& tensor) {
  return dynamic_cast<const Kind*>(graph::output_of(tensor).made_by.get());
}

class Substituter {
 public:
  explicit Substituter(const std::vector<std::pair<Tensor, Tensor>>& changes) {
    for (const auto& [from, to] : changes) done_.emplace(id_of(from), to);
  }

  Tensor of(const Tensor& tensor) {
    if (done_.count(id_of(tensor)) == 0) {
      bool changes = false;
      for (const Tensor& source : sources_of(tensor)) changes = of(source) != source || changes;
      if (changes) define_again(tensor);
    }
    return done_.emplace(id_of(tensor), tensor).first->second;
  }

  std::vector<Tensor> of(std::vector<Tensor> tensors) {
    for (Tensor& tensor : tensors) tensor = of(tensor);
    return tensors;
  }

 private:
  Expr of(const Expr& root) {
    return rewrite(root, [&](const Expr& e) {
      const std::optional<graph::Read> read = graph::as_read(e);
      return read ? graph::read_of(of(read->tensor), read->index) : Expr();
    });
  }

  std::optional<Tensor> of(const std::optional<Tensor>& tensor) {
    return tensor ? std::optional(of(*tensor)) : tensor;
  }

  std::optional<Grouping> of(const std::optional<Grouping>& g) {
    if (!g) return g;
    return Grouping{g->key_count, of(g->keys), of(g->order), of(g->starts), of(g->count)};
  }

  TupleReducer of(const graph::TracedReducer& reducer) {
    return reducer.with_each([&](const Expr& e) { return of(e); }).as_reducer();
  }

  Placed entry_at(const ops::TracedEntries& entries, const Index& point) {
    Values all = entries.entry.index;
    all.insert(all.end(), {entries.entry.condition, entries.entry.value});
    all = at_point(operands_of(of(bundle_of(all))), domain_of(entries.axes, entries.domain), point);
    return {all.end()[-2], {all.begin(), all.end() - 2}, all.back()};
  }

  std::vector<Tensor> again(const std::string& name, const ops::Accumulate& op) {
    const auto entry = [&](const Index& i) { return entry_at(op.entries, i); };
    return {accumulate(name, of(op.inputs[0]),
                       {op.entries.domain, entry, {}, of(op.entries.grouping)}, op.sum)};
  }

  std::vector<Tensor> again(const std::string& name, const ops::CombineInto& op) {
    const auto entry = [&](const Index& i) {
      const Placed placed = entry_at(op.entries, i);
      return PlacedTuple{placed.condition, placed.index, values_of(placed.value)};
    };
    const auto finish = [&](const Values& old, const Values& results, const Expr& count) {
      Substitution given{{op.count.as<Variable>()->name, count}};
      for (size_t i = 0; i < old.size(); ++i) given[op.old[i].as<Variable>()->name] = old[i];
      for (size_t i = 0; i < results.size(); ++i)
        given[op.results[i].as<Variable>()->name] = results[i];
      return operands_of(with_values(of(bundle_of(op.finished)), given));
    };
    const std::vector<Tensor> bases(op.inputs.begin(),
                                    op.inputs.begin() + static_cast<ptrdiff_t>(op.old.size()));
    return combine_into(name, of(bases), {op.entries.domain, entry, {}, of(op.entries.grouping)},
                        of(op.reducer), finish);
  }

  std::vector<Tensor> again(const Tensor& y, const ops::ReduceSegments& op) {
    Segments segments = op.segments;
    segments.starts = of(segments.starts);
    for (auto* part : {&segments.count, &segments.keys, &segments.landmarks}) *part = of(*part);
    const Domain domain = domain_of(op.axes, y.shape());
    const auto terms = [&](const Index& i) { return at_point(values_of(of(op.term)), domain, i); };
    std::function<Expr(const Expr&)> takes;
    if (op.takes.defined())
      takes = [&](const Expr& p) { return at_point({of(op.takes)}, {domain[0]}, {p})[0]; };
    return reduce_segments(y.name(), segments, {y.shape().begin() + 1, y.shape().end()},
                           of(op.reducer), terms, takes);
  }

  std::vector<Tensor> again(const ops::GroupBy& op) {
    const auto keyed = [&](const Expr& entry) {
      const auto at = [&](const Expr& e) { return with_values(of(e), {{op.entry.name(), entry}}); };
      return Keyed{at(op.keyed.condition), at(op.keyed.key), at(op.keyed.value)};
    };
    return group_by("groups", op.entries, op.key_count, keyed).tensors();
  }

  const std::string& new_id(const std::string& id) {
    return ids_.try_emplace(id, graph::fresh_id(id.substr(0, id.find('$')))).first->second;
  }

  std::vector<Tensor> again(const graph::Node& old) {
    auto node = std::make_shared<graph::Node>(old);
    for (const Tensor& read : old.reads) {
      if (of(read) != read && old.body.defined()) node = with_reads_of(*node, read, of(read));
    }
    if (!old.body.defined()) node->reads = of(old.reads);
    if (auto* placement = std::get_if<graph::Placement>(&node->payload)) {
      for (auto& start : placement->starts) start = {of(start.background), of(start.base)};
    }
    auto* total = std::get_if<graph::Reduction>(&node->payload);
    if (total != nullptr && !total->total_of.empty()) total->total_of = new_id(total->total_of);
    for (graph::Output& output : node->outputs) {
      output.id = new_id(output.id);
      output.made_by.reset();
    }
    return graph::tensors_of(node);
  }

  // These records only add to a node, which has been copied.
  void copy_record(const Tensor& old, const Tensor& copy) {
    std::shared_ptr<graph::Operator> op;
    if (const auto* pad = record_of<ops::Pad>(old)) {
      const auto own = std::make_shared<ops::Pad>(*pad);
      own->value = of(pad->value);
      op = own;
    } else if (const auto* custom = record_of<ops::CustomGradient>(old)) {
      const auto own = std::make_shared<ops::CustomGradient>(*custom);
      own->gradients = of(custom->gradients);
      op = own;
    } else {
      return;
    }
    op->inputs = of(op->inputs);
    op->outputs.clear();
    graph::record(op, {copy});
  }

  void define_again(const Tensor& y) {
    std::vector<Tensor> results;
    if (const auto* op = record_of<ops::Accumulate>(y)) results = again(y.name(), *op);
    if (const auto* op = record_of<ops::CombineInto>(y)) results = again(y.name(), *op);
    if (const auto* op = record_of<ops::ReduceSegments>(y)) results = again(y, *op);
    if (const auto* op = record_of<ops::GroupBy>(y)) results = again(*op);
    for (size_t k = 0; k < results.size(); ++k)
      done_.emplace(graph::output_of(y).made_by->outputs[k], results[k]);
    if (results.empty()) {
      results = again(y.node());
      for (size_t k = 0; k < results.size(); ++k) done_.emplace(y.node().outputs[k].id, results[k]);
      copy_record(y, results[y.output()]);
    }
    if (graph::output_of(y).is_unnamed) detail::unnamed(done_.at(id_of(y)));
  }

  std::map<std::string, Tensor> done_;
  std::map<std::string, std::string> ids_;
};

}  // namespace

std::vector<Tensor> substituted(const std::vector<Tensor>& tensors,
                                const std::vector<std::pair<Tensor, Tensor>>& changes) {
  return Substituter(changes).of(tensors);
}

std::vector<Tensor> sources_of(const Tensor& tensor) {
  std::vector<Tensor> all;
  const auto add = [&](const std::vector<Tensor>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  const auto add_optional = [&](const std::optional<Tensor>& one) {
    if (one) all.push_back(*one);
  };
  const auto add_entries = [&](const graph::Operator& op, const ops::TracedEntries& entries) {
    add(op.inputs);
    if (entries.grouping) add(entries.grouping->tensors());
  };
  if (const auto* sum = record_of<ops::Accumulate>(tensor)) {
    add_entries(*sum, sum->entries);
  } else if (const auto* into = record_of<ops::CombineInto>(tensor)) {
    add_entries(*into, into->entries);
    add(graph::tensors_in({bundle_of(into->reducer.entering()), bundle_of(into->finished)}));
  } else if (const auto* op = record_of<ops::ReduceSegments>(tensor)) {
    add(op->inputs);
    add(graph::tensors_in(op->reducer.entering()));
    for (const auto& part : {op->segments.count, op->segments.keys, op->segments.landmarks})
      add_optional(part);
  } else if (const auto* grouping = record_of<ops::GroupBy>(tensor)) {
    add(grouping->inputs);
  } else {
    add(tensor.node().reads);
    if (const auto* placement = tensor.node().as<graph::Placement>()) {
      for (const auto& start : placement->starts) add_optional(start.background);
    }
  }
  return all;
}

}  // namespace heddle::autodiff
