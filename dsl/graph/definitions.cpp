#include "dsl/graph/definitions.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/narrow_floats.h"

namespace heddle::graph {

using namespace ir;

namespace {

Expr inline_foreign_funcs(const Expr& body, const std::string& reader) {
  return rewrite(substitute_in_all_lets(body), [&](const Expr& e) {
    const auto* call = e.as<Call>();
    if (!is_halide_read(e)) return Expr();
    // A placeholder may have been read through its func().
    if (const auto read = as_read(e))
      return call->name == id_of(read->tensor) ? Expr() : read_of(read->tensor, read->index);
    if (!call->func.defined() || !Function(call->func).is_pure()) {
      refuse(reader, " reads ", call->name.substr(0, call->name.find('$')),
             ", which is neither a Tensor nor a pure Func; wrap a Func with from_halide");
    }
    const Function function(call->func);
    Substitution coordinates;
    for (size_t i = 0; i < call->args.size(); ++i) coordinates[function.args()[i]] = call->args[i];
    return with_values(inline_foreign_funcs(function.values()[call->value_index], reader),
                       coordinates);
  });
}

// Halide would draw from a kernel's loops, so the numbers would change with the schedule and
// target.
Expr with_random_numbers(const Expr& body, const Node& node) {
  return rewrite(body, [&](const Expr& e) {
    if (Call::as_intrinsic(e, {Call::random}) == nullptr) return Expr();
    return substitute_in_all_lets(lower_random(e, {node.axes.begin(), node.axes.end()}, 0));
  });
}

void check_variables(const Node& node) {
  for_each<Variable>(node.body, [&](const Variable* var) {
    const auto is_it = [&](const Halide::Var& axis) { return axis.name() == var->name; };
    const bool is_scalar = var->param.defined() && !var->param.is_buffer();
    if (!is_scalar && std::none_of(node.axes.begin(), node.axes.end(), is_it)) {
      const size_t id = var->name.find("$t");
      refuse(node.name(), " uses ",
             id == std::string::npos ? var->name : "a coordinate of " + var->name.substr(0, id),
             ", which is none of its coordinates, no Size and no Scalar");
    }
  });
}

}  // namespace

void set_body(Node& node, const Expr& body) {
  node.body = with_signed_zeros(
      with_random_numbers(inline_foreign_funcs(without_fp8(body), node.name()), node));
  check_variables(node);
  node.reads = tensors_in(evaluated_in(node));
}

std::vector<Expr> evaluated_in(const Node& node) {
  std::vector<Expr> all{node.body};
  if (node.reducer() == nullptr) return all;
  Values terms;
  for (const Type type : body_types(node))
    terms.push_back(variable(cat("term", terms.size()), type));
  for (const Values& part : {term_state(node, as_one(terms)), node.reducer()->combining()}) {
    std::copy_if(part.begin(), part.end(), std::back_inserter(all),
                 [](const Expr& e) { return !reads_in(e).empty(); });
  }
  return all;
}

Expr at_index(const Node& node, const Expr& e, const Index& index) {
  Substitution coordinates;
  for (size_t axis = 0; axis < index.size(); ++axis)
    coordinates[node.axes[axis].name()] = index[axis];
  return with_values(e, coordinates);
}

std::shared_ptr<Node> with_reads_of(const Node& node, const Tensor& from, const Tensor& to) {
  const auto redirected = [&](const Expr& root) {
    return rewrite(root, [&](const Expr& e) {
      const auto read = as_read(e);
      return read && read->tensor == from ? read_of(to, read->index) : Expr();
    });
  };
  auto changed = std::make_shared<Node>(node);
  if (node.is<HandWritten>()) {
    std::replace(changed->reads.begin(), changed->reads.end(), from, to);
    return changed;
  }
  if (auto* map = std::get_if<Map>(&changed->payload); map != nullptr && map->exchange)
    map->exchange->operand = redirected(map->exchange->operand);
  if (auto* reduction = std::get_if<Reduction>(&changed->payload))
    reduction->reducer = reduction->reducer.with_each(redirected);
  if (auto* running = std::get_if<Scan>(&changed->payload))
    running->reducer = running->reducer.with_each(redirected);
  set_body(*changed, redirected(node.body));
  return changed;
}

bool depends_on(const Expr& e, const Halide::Var& axis) {
  return uses(e, axis.name());
}

bool same_expr(const Expr& a, const Expr& b) {
  return graph_equal(a, b);
}

std::vector<Type> body_types(const Node& node) {
  return checked_types(values_of(node.body), node.name());
}

Reducer::State term_state(const Node& node, const Expr& term) {
  const bool is_scan = node.is<Scan>();
  Expr position;
  for (size_t axis = is_scan ? node.scanned().first : node.shape().size();
       axis < (is_scan ? node.scanned().end : node.domain.size()); ++axis) {
    position =
        position.defined() ? position * node.domain[axis] + node.axes[axis] : node.axes[axis];
  }
  return node.reducer()->enter(values_of(term), position.defined() ? position : 0);
}

Reducer::State identity_state(const Node& node) {
  return node.reducer()->identity();
}

std::optional<int> few_terms(const Node& node) {
  constexpr int kMostTerms = 64;
  if (!node.is<Reduction>()) return std::nullopt;
  const auto count =
      constant_value(product({node.domain.begin() + node.rank(), node.domain.end()}));
  if (!count || *count > kMostTerms) return std::nullopt;
  return static_cast<int>(*count);
}

Expr element_of(const Node& node) {
  const std::optional<int> count = few_terms(node);
  if (!count) return node.body;
  Reducer::State total = identity_state(node);
  for (int position = 0; position < *count; ++position) {
    Index index = node.coordinates();
    int rest = position;
    for (size_t axis = index.size(); axis-- > node.shape().size();) {
      const auto size = static_cast<int>(constant_value(node.domain[axis]).value());
      index[axis] = rest % size;
      rest /= size;
    }
    Reducer::State term = term_state(node, node.body);
    for (Expr& value : term) value = at_index(node, value, index);
    total = node.reducer()->combine(total, term);
  }
  return as_one(node.reducer()->results(total));
}

Expr pack_entries(const std::vector<Placed>& entries) {
  std::vector<Expr> packed;
  for (const Placed& entry : entries) {
    std::vector<Expr> args{entry.value, entry.condition};
    args.insert(args.end(), entry.index.begin(), entry.index.end());
    packed.push_back(call_to(Intrinsic::entry, entry.value.type(), args));
  }
  return call_to(Intrinsic::entries, packed[0].type(), packed);
}

std::vector<Placed> unpack_entries(const Expr& body) {
  std::vector<Placed> entries;
  for (const Expr& packed : body.as<Call>()->args) {
    const std::vector<Expr>& args = packed.as<Call>()->args;
    entries.push_back({args[1], {args.begin() + 2, args.end()}, args[0]});
  }
  return entries;
}

}  // namespace heddle::graph
