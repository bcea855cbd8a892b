// Halide and Heddle number their names across the process. Here each gets a number in the order of
// its first use instead, and so does each distinct expression.
#include "dsl/stages/fingerprint.h"

#include "dsl/ir/folds.h"

namespace heddle::stages {

using namespace ir;

namespace {

class Fingerprint {
 public:
  void add(const Specialization& specialization) {
    line("case", of(specialization.condition));
    if (specialization.is_optional) line("optional");
    // Errors name what the user defined, though directives may have replaced it.
    for (const Stage& stage : specialization.graph.stages) {
      add(stage.tensor.node());
      add(*stage.definition);
      for (const Result& result : stage.results) line(id(result.tensor), result.name);
      add_schedule(stage);
    }
  }

  void add(const Argument& argument) {
    if (argument.input) add(argument.input->node());
    line("argument", argument.name, id(argument.input), id(argument.output),
         argument.scalar ? of(*argument.scalar) : -1);
  }

  std::string text() const { return out_.str(); }

 private:
  template <typename... Parts>
  void line(const Parts&... parts) {
    ((out_ << parts << ' '), ...) << '\n';
  }

  int name(const std::string& text) {
    return names_.try_emplace(text, names_.size()).first->second;
  }
  int id(const std::optional<Tensor>& tensor) { return tensor ? name(id_of(*tensor)) : -1; }

  std::string label(const Expr& e) {
    if (const auto* var = e.as<Variable>()) {
      const bool is_scalar = var->param.defined() && !var->param.is_buffer();
      return is_scalar ? var->name : std::to_string(name(var->name));
    }
    if (const auto* let = e.as<Let>()) return std::to_string(name(let->name));
    if (const auto* real = e.as<FloatImm>()) return cat(std::hexfloat, real->value);
    const auto* call = e.as<Call>();
    if (call == nullptr) return operands_of(e).empty() ? cat(e) : "";
    if (is_halide_read(e)) return cat(name(call->name), ".", call->value_index);
    if (intrinsic_of(e) >= Intrinsic::fold && intrinsic_of(e) <= Intrinsic::fold_state)
      return cat(call->name, name(cat("fold ", number_of(call))));
    return cat(call->name, " ", join(attributes_of(call), ","));
  }

  int of(const Expr& e) {
    if (!e.defined()) return -1;
    if (const auto known = by_node_.find(e); known != by_node_.end()) return known->second;
    const std::string operands = of(operands_of(e));
    const std::string text =
        cat(static_cast<int>(e.node_type()), " ", e.type(), " ", label(e), " ", operands);
    const auto [at, is_new] = by_text_.try_emplace(text, by_text_.size());
    if (is_new) line(text);
    return by_node_[e] = at->second;
  }

  std::string of(const std::vector<Expr>& all) {
    return join(all, ",", [&](const Expr& e) { return of(e); }) + ";";
  }

  // Arguments of one call are evaluated in no fixed order, so each of these has a line of its own.
  void add(const std::vector<Expr>& all) { line(of(all)); }

  void add(const Node& node) {
    if (!nodes_.insert(&node).second) return;
    line("node", node.payload.index());
    for (const Output& output : node.outputs) {
      line(name(output.id), output.name, output.type, join(output.layout, ","));
      add(output.shape);
      add(output.requirements);
    }
    for (const Shape& exprs : {node.coordinates(), node.domain, Shape{node.body}}) add(exprs);
    add(node.requirements);
    for (const Tensor& read : node.reads) line(id(read));
    std::visit([&](const auto& payload) { add(payload); }, node.payload);
  }

  void add(const std::vector<Requirement>& requirements) {
    for (const Requirement& requirement : requirements) {
      line(requirement.message, of(requirement.condition));
      add(requirement.details);
    }
  }

  void add(const Input& /*input*/) {}

  void add(const Map& map) {
    line(map.is_materialized, map.is_streamed);
    if (map.exchange) add(Shape{map.exchange->axis, map.exchange->operand, map.exchange->source});
  }

  void add(const Reduction& reduction) {
    line(reduction.total_of.empty() ? -1 : name(reduction.total_of));
    add(reduction.reducer);
  }

  void add(const Scan& scan) {
    line(scan.axes.first, scan.axes.end, scan.axes.is_exclusive, scan.axes.is_reversed);
    add(scan.reducer);
  }

  void add(const Placement& placement) {
    line(placement.adds_atomically);
    for (const auto& [background, base] : placement.starts) {
      for (const auto& tensor : {background, base}) line(id(tensor));
    }
  }

  void add(const Sort& sort) { add(Shape{sort.key_count, sort.are_few}); }
  void add(const BinSums& /*sums*/) {}
  void add(const RowSort& sort) {
    line(sort.axis, sort.key_shift, sort.key_bits, of(sort.results));
  }
  void add(const HandWritten& written) { add_pipeline(written.pipeline.function()); }

  void add(const TracedReducer& reducer) {
    line(reducer.is_commutative());
    add(reducer.entering());
    add(reducer.combining());
  }

  void add_pipeline(const Function& output) {
    std::vector<Function> pending{output};
    for (std::set<std::string> seen{output.name()}; !pending.empty();) {
      const Function function = pending.back();
      pending.pop_back();
      std::vector<Definition> definitions = function.updates();
      if (function.has_pure_definition()) definitions.push_back(function.definition());
      for (const Definition& definition : definitions) {
        add(definition.args());
        add(definition.values());
        for (const Split& split : definition.schedule().splits()) add(Shape{split.factor});
        for (const Dim& dim : definition.schedule().dims()) line(static_cast<int>(dim.for_type));
        for (const Expr& value : definition.values()) {
          for_each<Call>(value, [&](const Call* call) {
            if (call->call_type == Call::Halide && seen.insert(call->name).second)
              pending.emplace_back(call->func);
          });
        }
      }
    }
  }

  void add_schedule(const Stage& stage) {
    line("stage", stage.name, join(stage.nest, ","), static_cast<int>(stage.level),
         id(stage.parent), stage.parent_loop, static_cast<int>(stage.memory), stage.row_pitch,
         stage.min_blocks, stage.bytes_in_flight, stage.is_broadcast, stage.combines_in_warps,
         stage.is_privatized, stage.is_scheduled);
    for (const LoopData& loop : stage.loops)
      line(loop.name, of(loop.extent), loop.reduces, static_cast<int>(loop.binding));
    for (const Relation& r : stage.relations)
      line(r.is_split, r.whole, r.outer, r.inner, static_cast<int>(r.tail));
    for (const Prefetch& prefetch : stage.prefetches)
      line(id(prefetch.tensor), prefetch.loop, prefetch.distance);
    if (!stage.limits.empty()) add(stage.limits);
    if (stage.hosted) {
      line("hosted", id(stage.hosted->host));
      for (const Shape& part :
           {stage.hosted->index, {stage.hosted->exists, stage.hosted->is_first}})
        add(part);
    }
    std::set<int> prefixes;  // the map's order is that of names with numbers in them
    for (const auto& [scan, prefix] : stage.scan_prefixes) prefixes.insert(id(prefix[0]));
    line(join(prefixes, ","));
    if (stage.scan_in_one_pass)
      line(id(stage.scan_in_one_pass->totals), id(stage.scan_in_one_pass->prefix));
    if (stage.runs_beside) line("beside", id(stage.runs_beside));
  }

  std::ostringstream out_;
  std::map<std::string, int> names_, by_text_;
  std::map<Expr, int, Halide::ExprCompare> by_node_;
  std::set<const Node*> nodes_;
};

}  // namespace

std::string fingerprint(const std::vector<Specialization>& graphs,
                        const std::vector<Argument>& arguments) {
  Fingerprint print;
  for (const Specialization& graph : graphs) print.add(graph);
  for (const Argument& argument : arguments) print.add(argument);
  return print.text();
}

}  // namespace heddle::stages
