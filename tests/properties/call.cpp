#include "tests/properties/call.h"

#include <iomanip>

#include "tests/support/fenced.h"
#include "tests/support/targets.h"

namespace heddle::test::pipelines {
namespace {

std::string literal(Real value) {
  const char* sign = std::signbit(value) ? "-" : "";
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return cat(sign, "INFINITY");
  if (value == 0) return std::signbit(value) ? "-0.0" : "0";
  if (std::abs(value) > 0x1p53L) return cat(std::fixed, std::setprecision(1), value, "L");
  return cat(std::setprecision(17), value);
}

void compare(const Node& output, const Guarded& got, const Exact& want) {
  for (int64_t at = 0; at < want.count(); ++at) {
    const auto [least, most] = want.values[at];
    if (want.values[at].admits(got.get(at))) continue;
    throw std::logic_error(cat("element ", at, " of ", output.code, " is ", literal(got.get(at)),
                               ", not ", literal(least),
                               literal(least) == literal(most) ? "" : " to " + literal(most)));
  }
}

}  // namespace

Call::Call(const Pipeline& pipeline, const Signature& signature, const Case& data, Recipe& recipe,
           int number)
    : pipeline_(pipeline), signature_(signature), data_(data) {
  // `sim` compiles each variant that a call takes, so some trials keep to the fast ones.
  const bool strays = recipe.dice("strides").all_but_one_in(3);
  const std::string part = cat("call ", number, " strides");
  const auto kind = static_cast<Strides>(strays ? recipe.dice(part).between(0, 2) : 0);
  for (const Slot& slot : signature.slots) {
    const Node& tensor = slot.tensor();
    Dice dice = recipe.dice(cat(part, " ", pipeline.part_of(tensor)));
    tensors_.emplace_back(tensor, data[tensor].shape, kind, dice);
  }
  if (strays) pack_a_pair(recipe.dice(part + " packed"));
  for (size_t at = 0; at < tensors_.size(); ++at) {
    const auto& [input, output] = signature.slots[at];
    if (kind == Strides::stray && !output) tensors_[at].share_repeats(data[*input]);
    if (input) tensors_[at].fill(data[*input]);
  }
  for (const Named<Scalar>& scalar : signature.scalars) {
    const Number& value = data[scalar].values[0];
    scalars_.push_back(scalar.type().is_float() ? Value(static_cast<double>(value.only()))
                                                : Value(value.integer()));
  }
}

// As q and k lie in a packed qkv. At least one of them is written.
void Call::pack_a_pair(Dice dice) {
  const std::vector<Slot>& slots = signature_.slots;
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t a = 0; a < slots.size(); ++a) {
    for (size_t b = 0; b < slots.size(); ++b) {
      if (a == b || slots[a].tensor().type() != slots[b].tensor().type()) continue;
      const int written = (slots[a].output ? 1 : 0) + (slots[b].output ? 1 : 0);
      pairs.insert(pairs.end(), written * written, {a, b});
    }
  }
  if (!dice.one_in(4) || pairs.empty()) return;
  const auto [a, b] = dice.pick(pairs);
  tensors_[a].interleave(tensors_[b], dice);
}

bool Call::is_faulty(const Tensor& result) const {
  return std::count(data_.faulty.begin(), data_.faulty.end(), result) > 0;
}

bool Call::run(const Module& module, Target::Kind target) const {
  const std::vector<Slot>& slots = signature_.slots;
  std::vector<Fenced> fenced;
  std::vector<Value> values;
  for (size_t at = 0; at < slots.size(); ++at) {
    const Array& view = tensors_[at].view;
    const bool is_fenced = target == Target::Kind::cpu && !slots[at].output;
    values.emplace_back(is_fenced ? fenced.emplace_back(view).view() : view);
  }
  values.insert(values.end(), scalars_.begin(), scalars_.end());
  try {
    if (target == Target::Kind::cuda) {
      call_on_gpu(variant_on_gpu(module, values), tensors_, scalars_);
    } else {
      module.call(values);
    }
    return true;
  } catch (const Error& error) {
    if (error.code() != HEDDLE_ERROR_DATA || data_.faulty.empty()) throw;
    return false;
  }
}

void Call::check(const Module& module, Target::Kind target) const {
  const std::vector<Slot>& slots = signature_.slots;
  std::vector<Guarded> written;
  for (size_t at = 0; at < slots.size(); ++at) {
    if (slots[at].output) written.push_back(tensors_[at]);
  }
  std::vector<std::string> before;
  for (const Guarded& tensor : tensors_) before.push_back(tensor.bytes(written));
  const bool has_results = run(module, target);
  for (size_t at = 0; at < slots.size(); ++at) {
    const auto& [input, output] = slots[at];
    if (output && is_faulty(*output)) {
      if (has_results) throw std::logic_error(cat(output->code, " reported no fault"));
      if (input == pipeline_.source_of(*output)->operands[0])
        compare(*output, tensors_[at], data_[*input]);
    } else if (output && has_results) {
      compare(*output, tensors_[at], data_[*output]);
    }
    if (tensors_[at].bytes(written) != before[at])
      throw std::logic_error(cat("the call changed the input or the guard bytes of argument ", at));
  }
}

void Call::write(Listing& listing) const {
  constexpr int64_t kMostValues = 300;
  std::vector<std::string> arguments;
  for (const Guarded& tensor : tensors_) {
    const std::optional<Node>& input = signature_.slots[arguments.size()].input;
    const std::string& name = arguments.emplace_back(cat("a", arguments.size()));
    const auto first = std::find_if(tensors_.begin(), tensors_.end(),
                                    [&](const Guarded& each) { return each.shares_block(tensor); });
    listing.add(cat("const Array ", name, " = ",
                    &*first == &tensor ? tensor.code()
                                       : tensor.code(*first, arguments[first - tensors_.begin()])));
    if (!input) continue;
    const Exact& values = data_[*input];
    const auto show = [](const Number& value) { return literal(value.only()); };
    listing.add(cat(
        "fill(", name, ", {",
        values.count() <= kMostValues ? join(values.values, ", ", show) : "/* too many to show */",
        "})"));
  }
  for (const Value& scalar : scalars_)
    arguments.push_back(scalar.integer ? cat(*scalar.integer) : literal(scalar.real));
  listing.add(cat("m.call({", join(arguments, ", "), "})"));
}

}  // namespace heddle::test::pipelines
