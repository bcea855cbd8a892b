#include "dsl/lower/definitions.h"

#include <algorithm>
#include <atomic>

#include "dsl/lower/folds.h"
#include "dsl/lower/host_values.h"
#include "dsl/lower/markers.h"

namespace heddle::lower {
namespace {

std::vector<Type> types_of(const Reducer::State& state) {
  std::vector<Type> types;
  for (const Expr& value : state) types.push_back(value.defined() ? value.type() : Type());
  return types;
}

Expr inline_foreign_funcs(const Expr& body, const std::string& reader) {
  return rewrite(substitute_in_all_lets(body), [&](const Expr& e) {
    const auto* call = e.as<Call>();
    if (call == nullptr || !as_read(e) || find_tensor(call->name)) return Expr();
    if (!call->func.defined() || !Function(call->func).is_pure()) {
      refuse(reader, " reads ", call->name.substr(0, call->name.find('$')),
             ", which is neither a live Tensor nor a pure Func; wrap a Func with from_halide");
    }
    const Function function(call->func);
    Substitution coordinates;
    for (size_t i = 0; i < call->args.size(); ++i) coordinates[function.args()[i]] = call->args[i];
    return with_values(inline_foreign_funcs(function.values()[call->value_index], reader),
                       coordinates);
  });
}

void check_variables(const TensorNode& node) {
  for_each<Variable>(node.body, [&](const Variable* var) {
    const auto is_it = [&](const Halide::Var& axis) { return axis.name() == var->name; };
    const bool is_scalar = var->param.defined() && !var->param.is_buffer();
    if (!is_scalar && std::none_of(node.axes.begin(), node.axes.end(), is_it)) {
      refuse(node.name, " uses ", var->name,
             ", which is none of its coordinates, no Size and no Scalar");
    }
  });
}

// Halide itself has no faults to report.
Expr without_checks(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    return as_marker(e, kCheck) != nullptr ? e.as<Call>()->args[0] : Expr();
  });
}

// Gives the axes [first, end) of the node to a new RDom, the last of them innermost.
Halide::RDom over_axes(const TensorNode& node, int first, int end, Index& index) {
  Halide::Region bounds;
  for (int axis = end; axis-- > first;) bounds.emplace_back(0, node.domain[axis]);
  if (bounds.empty()) bounds.emplace_back(0, 1);
  Halide::RDom over(bounds);
  for (int i = 0; i < end - first; ++i) index[end - 1 - i] = over[i];
  return over;
}

void define_placement(TensorNode& node, const TensorNode& writer) {
  Index index = writer.coordinates();
  Halide::RDom over = over_axes(writer, 0, static_cast<int>(index.size()), index);
  const Placed entry = unpack_entries(
      at_index(writer, without_checks(writer.body), index))[writer.entry_for(node.id)];
  Expr is_stored = entry.condition;
  Index place;
  for (int axis = node.rank(); axis-- > 0;) {
    is_stored = is_stored && entry.index[axis] >= 0 && entry.index[axis] < node.shape[axis];
    place.push_back(clamp(cast(i32, entry.index[axis]), 0, node.shape[axis] - 1));
  }
  over.where(is_stored);
  const std::vector<Halide::Var> pure(node.rank());
  node.func(pure) = node.background ? node.background->func()(pure) : make_zero(node.type);
  const Expr value = node.adds_atomically ? Expr(node.func(place)) + entry.value : entry.value;
  node.func.function().define_update(place, {common_subexpression_elimination(value)},
                                     over.domain());
}

bool needs_heddle(const TensorNode& node) {
  return node.kind == TensorNode::Kind::sort || !folds_in(node.body).empty();
}

// A scan's Func has the plainest form: each element reduces the terms before it.
void define_reduction(TensorNode& node, const std::vector<Halide::Var>& pure) {
  Index index = node.coordinates();
  const bool is_scan = node.kind == TensorNode::Kind::scan;
  const int first = is_scan ? node.scanned.first : node.rank();
  const int end = is_scan ? node.scanned.end : static_cast<int>(index.size());
  Halide::RDom over = over_axes(node, first, end, index);
  if (is_scan) {
    Expr is_before = make_bool(!node.scanned.is_exclusive);
    for (int axis = end; axis-- > first;) {
      is_before = index[axis] < node.axes[axis] || (index[axis] == node.axes[axis] && is_before);
    }
    over.where(is_before);
  }

  const std::vector<Expr> here(pure.begin(), pure.end());
  Function state(fresh_id(node.name));
  Halide::Func{state}(pure) = Halide::Tuple(identity_state(node));
  Reducer::State so_far;
  Reducer::State term = term_state(node, without_checks(node.body));
  for (size_t i = 0; i < term.size(); ++i) {
    term[i] = at_index(node, term[i], index);
    so_far.push_back(Call::make(state, here, static_cast<int>(i)));
  }
  state.define_update(here, node.reducer->combine(so_far, term), over.domain());
  for (size_t i = 0; i < term.size(); ++i) so_far[i] = Call::make(state, here, static_cast<int>(i));
  node.func(pure) = node.reducer->result(so_far);
}

}  // namespace

std::string fresh_id(const std::string& name) {
  static std::atomic<uint64_t> next{0};
  return cat(name, "$t", next++);
}

Expr read_of(const TensorNode& node, const Index& index) {
  const Index reversed(index.rbegin(), index.rend());
  if (node.kind == TensorNode::Kind::input) return Call::make(node.image.parameter(), reversed);
  return Call::make(node.func.function(), reversed);
}

std::optional<Read> as_read(const Expr& e) {
  const auto* call = e.as<Call>();
  if (call == nullptr || (call->call_type != Call::Halide && call->call_type != Call::Image)) {
    return std::nullopt;
  }
  return Read{call->name, {call->args.rbegin(), call->args.rend()}};
}

std::vector<Read> reads_in(const Expr& e) {
  std::vector<Read> reads;
  for_each<Call>(e, [&](const Call* call) {
    if (auto read = as_read(call)) reads.push_back(std::move(*read));
  });
  return reads;
}

void set_body(TensorNode& node, const Expr& body) {
  node.body = inline_foreign_funcs(body, node.name);
  check_variables(node);
  std::vector<Tensor> reads;
  for (const Read& read : reads_in(node.body)) {
    const Tensor tensor = find_tensor(read.id).value();
    if (std::find(reads.begin(), reads.end(), tensor) == reads.end()) reads.push_back(tensor);
  }
  node.reads = std::move(reads);
}

Expr at_index(const TensorNode& node, const Expr& e, const Index& index) {
  Substitution coordinates;
  for (size_t axis = 0; axis < index.size(); ++axis)
    coordinates[node.axes[axis].name()] = index[axis];
  return with_values(e, coordinates);
}

std::shared_ptr<TensorNode> with_reads_of(const TensorNode& node, const Tensor& from,
                                          const Tensor& to) {
  const auto redirect = [&](const Expr& e) {
    const auto read = as_read(e);
    return read && read->id == from.node().id ? read_of(to.node(), read->index) : Expr();
  };
  auto changed = std::make_shared<TensorNode>(node);
  set_body(*changed, rewrite(node.body, redirect));
  if (changed->exchange) changed->exchange->operand = rewrite(node.exchange->operand, redirect);
  return changed;
}

bool depends_on(const Expr& e, const Halide::Var& axis) {
  return uses(e, axis.name());
}

bool same_expr(const Expr& a, const Expr& b) {
  return graph_equal(a, b);
}

Reducer::State term_state(const TensorNode& node, const Expr& term) {
  const bool is_scan = node.kind == TensorNode::Kind::scan;
  Expr position;
  for (size_t axis = is_scan ? node.scanned.first : node.shape.size();
       axis < (is_scan ? node.scanned.end : node.domain.size()); ++axis) {
    position =
        position.defined() ? position * node.domain[axis] + node.axes[axis] : node.axes[axis];
  }
  return node.reducer->enter(term, position.defined() ? position : 0);
}

Reducer::State identity_state(const TensorNode& node) {
  return node.reducer->identity(types_of(term_state(node, node.body)));
}

Reducer::State combine_all(const Reducer& reducer, std::vector<Reducer::State> states) {
  for (size_t gap = 1; gap < states.size(); gap *= 2) {
    for (size_t i = 0; i + gap < states.size(); i += 2 * gap) {
      states[i] = reducer.combine(states[i], states[i + gap]);
    }
  }
  return states[0];
}

std::optional<int> few_terms(const TensorNode& node) {
  constexpr int kMostTerms = 64;
  if (node.kind != TensorNode::Kind::reduction) return std::nullopt;
  const auto count =
      constant_value(product({node.domain.begin() + node.rank(), node.domain.end()}));
  if (!count || *count > kMostTerms) return std::nullopt;
  return static_cast<int>(*count);
}

Expr element_of(const TensorNode& node) {
  const std::optional<int> count = few_terms(node);
  if (!count) return node.body;
  Reducer::State total = identity_state(node);
  for (int position = 0; position < *count; ++position) {
    Index index = node.coordinates();
    int rest = position;
    for (size_t axis = index.size(); axis-- > node.shape.size();) {
      const auto size = static_cast<int>(constant_value(node.domain[axis]).value());
      index[axis] = rest % size;
      rest /= size;
    }
    Reducer::State term = term_state(node, node.body);
    for (Expr& value : term) value = at_index(node, value, index);
    total = node.reducer->combine(total, term);
  }
  return node.reducer->result(total);
}

Type checked_result_type(const TensorNode& node) {
  const Reducer& reducer = *node.reducer;
  if (!reducer.enter || !reducer.identity || !reducer.combine || !reducer.result) {
    refuse(node.name, ": its reducer needs all of enter, identity, combine and result");
  }
  return rethrowing_halide_errors(node.name, [&] {
    const Reducer::State term = term_state(node, node.body);
    if (term.empty() || types_of(identity_state(node)) != types_of(term) ||
        types_of(reducer.combine(term, term)) != types_of(term)) {
      refuse(node.name, ": its reducer's enter, identity and combine must give the same types");
    }
    return reducer.result(term).type();
  });
}

void define_func(TensorNode& node) {
  if (node.kind == TensorNode::Kind::input) {
    node.image = Halide::ImageParam(node.type, node.rank(), node.id);
    if (node.rank() > 0) node.image.dim(0).set_stride(Expr());
    node.func = node.image;
    return;
  }
  node.func = Halide::Func(Function(node.id));
  const bool is_companion = node.kind == TensorNode::Kind::companion;
  if (needs_heddle(is_companion ? node.reads[0].node() : node)) {
    // Reads name a tensor by its Func, so even one that Halide cannot compute has one.
    node.func(std::vector<Halide::Var>(node.rank())) =
        Call::make(node.type, "only_heddle_computes_" + node.name, {}, Call::Extern);
    return;
  }
  if (node.kind == TensorNode::Kind::placement || is_companion) {
    define_placement(node, is_companion ? node.reads[0].node() : node);
    return;
  }
  const std::vector<Halide::Var> pure(node.axes.rend() - node.rank(), node.axes.rend());
  if (node.reducer) {
    define_reduction(node, pure);
  } else if (node.kind == TensorNode::Kind::hand_written) {
    node.func(pure) = node.pipeline(pure);
  } else {
    node.func(pure) = common_subexpression_elimination(without_checks(node.body));
  }
}

std::vector<Halide::Parameter> images_in(const Halide::Func& pipeline) {
  std::vector<Halide::Parameter> images;
  for (const Halide::Argument& argument : Halide::Pipeline(pipeline).infer_arguments()) {
    if (argument.is_buffer())
      images.emplace_back(argument.type, true, argument.dimensions, argument.name);
  }
  return images;
}

Expr pack_entries(const std::vector<Placed>& entries) {
  std::vector<Expr> packed;
  for (const Placed& entry : entries) {
    std::vector<Expr> args{entry.value, entry.condition};
    args.insert(args.end(), entry.index.begin(), entry.index.end());
    packed.push_back(pure_call(entry.value.type(), "entry", args));
  }
  return pure_call(packed[0].type(), "entries", packed);
}

std::vector<Placed> unpack_entries(const Expr& body) {
  std::vector<Placed> entries;
  for (const Expr& packed : body.as<Call>()->args) {
    const std::vector<Expr>& args = packed.as<Call>()->args;
    entries.push_back({args[1], {args.begin() + 2, args.end()}, args[0]});
  }
  return entries;
}

Expr make_check(const std::string& message, const std::vector<Expr>& args) {
  return pure_call(boolean, cat(kCheck, ":", message), args);
}

Expr make_lazy(const Expr& selection) {
  return Call::make(selection.type(), Call::if_then_else, operands_of(selection),
                    Call::PureIntrinsic);
}

Expr pure_call(Type type, const std::string& name, const std::vector<Expr>& args) {
  return Call::make(type, name, args, Call::PureExtern);
}

}  // namespace heddle::lower
