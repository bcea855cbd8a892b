// This text is frozen: add nothing to it. Only stages_of, fields_of, call_label and add_stage read
// the compiler's own types. Where they cannot give the old text, a record is judged by its loop
// nests instead, and only its times are lost.
#include "schedules/tuner/version_1_text.h"

#include "dsl/ir/folds.h"

namespace heddle::tuner {
namespace {

using namespace ir;
using namespace stages;

// A tensor, as version 1 saw it.
struct Fields {
  std::string id;
  std::string header;  // its name, kind, type, layout and flags
  std::vector<Shape> definition;
  std::vector<Requirement> requirements;
  std::vector<std::string> links;  // the ids of related tensors, or ""
  int ignored_bits = 0;
  std::vector<Shape> combining = {};  // a lane exchange, or a reducer on unknown states
  Halide::Func pipeline = {};
};

std::string id_or_none(const std::optional<Tensor>& tensor) {
  return tensor ? id_of(*tensor) : "";
}

template <typename... Parts>
std::string words(const Parts&... parts) {
  std::string text = (cat(parts, ' ') + ...);
  text.pop_back();
  return text;
}

// Each output of a node after its first was a tensor of the kind "companion", which read the first.
Fields fields_of(const Node& node, size_t which) {
  // Kinds count from 0: input, map, reduction, scan, placement, companion, sort, hand-written.
  constexpr size_t kCompanion = 5;
  const Output& output = node.outputs[which];
  const bool is_first = which == 0;
  const size_t kind = node.payload.index();
  const Map map = node.is<Map>() ? *node.as<Map>() : Map();
  const ScannedAxes scanned = node.is<Scan>() ? node.scanned() : ScannedAxes();
  const Sort sort = node.is<Sort>() ? *node.as<Sort>() : Sort();
  const Placement::Start start =
      node.is<Placement>() ? node.as<Placement>()->starts[which] : Placement::Start();
  Fields fields{
      output.id,
      words(output.name,
            !is_first           ? kCompanion
            : kind < kCompanion ? kind
                                : kind + 1,
            output.type, join(output.layout, ","), scanned.first, scanned.end, scanned.is_exclusive,
            is_first && node.adds_atomically(), map.is_materialized),
      {{}, output.shape, {}, {Expr(), Expr()}},
      output.requirements,
      {node.id(), id_or_none(start.background), id_or_none(start.base), ""},
      0};
  if (!is_first) return fields;
  fields.definition = {node.coordinates(), output.shape, node.domain, {node.body, sort.key_count}};
  fields.requirements.insert(fields.requirements.end(), node.requirements.begin(),
                             node.requirements.end());
  fields.links.clear();
  for (const Tensor& read : node.reads) fields.links.push_back(id_of(read));
  fields.links.insert(fields.links.end(), {id_or_none(start.background), id_or_none(start.base)});
  for (size_t other = 1; other < node.outputs.size(); ++other)
    fields.links.push_back(node.outputs[other].id);
  fields.links.push_back(node.is<Reduction>() ? node.as<Reduction>()->total_of : "");
  if (map.exchange)
    fields.combining.push_back({map.exchange->axis, map.exchange->operand, map.exchange->source});
  if (const TracedReducer* reducer = node.reducer()) {
    const Reducer::State term = term_state(node, node.body);
    Reducer::State other;
    for (const Expr& value : term)
      other.push_back(variable(cat("other.", other.size()), value.type()));
    fields.combining = {reducer->identity(), reducer->combine(term, other),
                        reducer->results(other)};
  }
  if (const auto* written = node.as<HandWritten>()) fields.pipeline = written->pipeline;
  return fields;
}

// A companion had a stage too, which followed the last one that was finished when a depth-first
// walk from the outputs reached it.
std::vector<stages::Stage> stages_of(const StageGraph& graph) {
  std::map<std::string, std::vector<Tensor>> followers;  // by the id of that last one
  std::set<std::string> seen;
  std::string last;
  const std::function<void(const Tensor&)> reach = [&](const Tensor& tensor) {
    const Node& node = tensor.node();
    if (node.is<Input>() || !seen.insert(id_of(tensor)).second) return;
    const bool is_first = tensor.output() == 0;
    for (const Tensor& read : is_first ? node.reads : std::vector{graph.find(tensor)->tensor})
      reach(read);
    for (size_t other = 1; is_first && node.is<Placement>() && other < node.outputs.size();
         ++other) {
      if (const auto& base = node.as<Placement>()->starts[other].base) reach(*base);
    }
    if (const std::optional<Tensor> background = start_of(tensor).background) {
      for (const Tensor& read : background->node().reads) reach(read);
    }
    if (is_first) last = id_of(tensor);
    if (!is_first) followers[last].push_back(tensor);
  };
  for (const Tensor& output : graph.outputs) reach(output);

  std::vector<stages::Stage> all;
  for (const stages::Stage& stage : graph.stages) {
    all.push_back(stage);
    for (const Tensor& tensor : followers[id_of(stage.tensor)]) {
      const std::vector<Result>& results = graph.find(tensor)->results;
      const auto is_it = [&](const Result& result) { return result.tensor == tensor; };
      stages::Stage& companion =
          all.emplace_back(tensor, std::find_if(results.begin(), results.end(), is_it)->name);
      companion.level = Level::root;
      companion.loops.clear();
      companion.nest.clear();
    }
  }
  return all;
}

// Names and distinct expressions are numbered in the order of their first use.
class Text {
 public:
  Text(const std::vector<Specialization>& graphs, const std::vector<Argument>& arguments) {
    for (const Specialization& specialization : graphs) {
      line("case", of(specialization.condition));
      for (const stages::Stage& stage : stages_of(specialization.graph)) add_stage(stage);
    }
    for (const Argument& argument : arguments) {
      if (argument.input) add_tensor(argument.input->node());
      line("argument", argument.name, id(argument.input), id(argument.output),
           argument.scalar ? of(*argument.scalar) : -1);
    }
  }

  const std::string& text() const { return text_; }

 private:
  // Level, Memory, Binding and Tail count from 0, in their order of declaration.
  void add_stage(const stages::Stage& stage) {
    add_tensor(stage.tensor.node(), stage.tensor.output());
    add_tensor(*stage.definition, stage.tensor.output());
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
    std::set<int> prefixes;
    for (const auto& [scan, prefix] : stage.scan_prefixes) prefixes.insert(id(prefix[0]));
    line(join(prefixes, ","));
  }

  std::string call_label(const Call* call) {
    if (is_halide_read(call)) return cat(number(call->name), ".", call->value_index);
    const std::optional<Intrinsic> intrinsic = intrinsic_of(call);
    if (!intrinsic) return call->name;
    const auto fold = [&] { return number(cat("fold ", number_of(call))); };
    switch (*intrinsic) {
      case Intrinsic::fold: return cat("fold", fold());
      case Intrinsic::fold_index: return cat("fold_index", fold());
      case Intrinsic::fold_state: return cat("fold_state", fold());
      case Intrinsic::fold_result: return cat("fold_result:", number_of(call));
      case Intrinsic::check: return "check:" + text_of(call);
      case Intrinsic::entry: return "entry";
      case Intrinsic::entries: return "entries";
      case Intrinsic::fma: return "fused_multiply_add";
      case Intrinsic::fast_exp2: return "fast_exp2_f32";
      default: return call->name;
    }
  }

  void add_tensor(const Node& node, size_t which = 0) {
    if (!tensors_.insert(&node.outputs[which]).second) return;
    const Fields fields = fields_of(node, which);
    line("tensor", number(fields.id), fields.header);
    for (const Shape& exprs : fields.definition) line(of(exprs));
    for (const Requirement& requirement : fields.requirements) {
      line(requirement.message, of(requirement.condition));
      line(of(requirement.details));
    }
    for (const std::string& link : fields.links) line(number(link));
    if (fields.ignored_bits > 0) line("ignoring", fields.ignored_bits);
    for (const Shape& exprs : fields.combining) line(of(exprs));
    if (fields.pipeline.defined()) add_pipeline(fields.pipeline.function());
  }

  void add_pipeline(const Function& output) {
    std::vector<Function> pending{output};
    for (std::set<std::string> seen{output.name()}; !pending.empty();) {
      const Function function = pending.back();
      pending.pop_back();
      auto definitions = function.updates();
      if (function.has_pure_definition()) definitions.push_back(function.definition());
      for (const auto& definition : definitions) {
        line(of(definition.args()));
        line(of(definition.values()));
        for (const auto& split : definition.schedule().splits()) line(of(Shape{split.factor}));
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

  std::string label(const Expr& e) {
    if (const auto* var = e.as<Variable>()) {
      const bool is_scalar = var->param.defined() && !var->param.is_buffer();
      return is_scalar ? var->name : std::to_string(number(var->name));
    }
    if (const auto* let = e.as<Let>()) return std::to_string(number(let->name));
    if (const auto* real = e.as<FloatImm>()) return cat(std::hexfloat, real->value);
    if (const auto* call = e.as<Call>()) return call_label(call);
    return operands_of(e).empty() ? cat(e) : "";
  }

  int of(const Expr& e) {
    if (!e.defined()) return -1;
    if (const auto known = by_node_.find(e); known != by_node_.end()) return known->second;
    const std::string operands = of(operands_of(e));
    const std::string text = words(static_cast<int>(e.node_type()), e.type(), label(e), operands);
    const auto [at, is_new] = by_text_.try_emplace(text, by_text_.size());
    if (is_new) line(text);
    return by_node_[e] = at->second;
  }

  std::string of(const std::vector<Expr>& all) {
    return join(all, ",", [&](const Expr& e) { return of(e); }) + ";";
  }

  int number(const std::string& name) {
    return name.empty() ? -1 : names_.try_emplace(name, names_.size()).first->second;
  }
  int id(const std::optional<Tensor>& tensor) { return number(id_or_none(tensor)); }

  template <typename... Parts>
  void line(const Parts&... parts) {
    text_ += words(parts...) + " \n";
  }

  std::string text_;
  std::map<std::string, int> names_, by_text_;
  std::map<Expr, int, Halide::ExprCompare> by_node_;
  std::set<const Output*> tensors_;
};

}  // namespace

std::string version_1_text(const std::vector<Specialization>& graphs,
                           const std::vector<Argument>& arguments) {
  return Text(graphs, arguments).text();
}

}  // namespace heddle::tuner
