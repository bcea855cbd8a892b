#include "dsl/lower/definitions.h"

#include <algorithm>
#include <atomic>

#include "dsl/lower/host_values.h"
#include "dsl/lower/ir.h"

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

void define_reduction(TensorNode& node, const std::vector<Halide::Var>& pure) {
  Halide::Region bounds;
  for (size_t axis = node.domain.size(); axis-- > node.shape.size();) {
    bounds.emplace_back(0, node.domain[axis]);
  }
  const Halide::RDom over(bounds);
  Index index = node.coordinates();
  for (int i = 0; i < over.dimensions(); ++i) index[index.size() - 1 - i] = over[i];

  const std::vector<Expr> here(pure.begin(), pure.end());
  Function state(fresh_id(node.name));
  Halide::Func{state}(pure) = Halide::Tuple(identity_state(node));
  Reducer::State so_far;
  Reducer::State term = term_state(node, node.body);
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
  Expr position;
  for (size_t axis = node.shape.size(); axis < node.domain.size(); ++axis) {
    position =
        position.defined() ? position * node.domain[axis] + node.axes[axis] : node.axes[axis];
  }
  return node.reducer->enter(term, position);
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
  const std::vector<Halide::Var> pure(node.axes.rend() - node.rank(), node.axes.rend());
  node.func = Halide::Func(Function(node.id));
  if (node.kind == TensorNode::Kind::reduction) {
    define_reduction(node, pure);
  } else if (node.kind == TensorNode::Kind::hand_written) {
    node.func(pure) = node.pipeline(pure);
  } else {
    node.func(pure) = common_subexpression_elimination(node.body);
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

Expr make_lazy(const Expr& selection) {
  return Call::make(selection.type(), Call::if_then_else, operands_of(selection),
                    Call::PureIntrinsic);
}

Expr pure_call(Type type, const std::string& name, const std::vector<Expr>& args) {
  return Call::make(type, name, args, Call::PureExtern);
}

}  // namespace heddle::lower
