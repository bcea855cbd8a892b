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
    : signature_(signature), data_(data) {
  // `sim` compiles each variant that a call takes, so some trials keep to the fast ones.
  const bool strays = recipe.dice("strides").all_but_one_in(3);
  const std::string part = cat("call ", number, " strides");
  const auto kind = static_cast<Strides>(strays ? recipe.dice(part).between(0, 2) : 0);
  for (const Slot& slot : signature.slots) {
    const Node& tensor = slot.tensor();
    Dice dice = recipe.dice(cat(part, " ", pipeline.part_of(tensor)));
    Guarded& guarded = tensors_.emplace_back(tensor, data[tensor].shape, kind, dice);
    if (kind == Strides::stray && !slot.output) guarded.share_repeats(data[tensor]);
    if (slot.input) guarded.fill(data[tensor]);
  }
  for (const Named<Scalar>& scalar : signature.scalars) {
    const Number& value = data[scalar].values[0];
    scalars_.push_back(scalar.type().is_float() ? Value(static_cast<double>(value.only()))
                                                : Value(value.integer()));
  }
}

void Call::check(const Module& module, Target::Kind target) const {
  const std::vector<Slot>& slots = signature_.slots;
  std::vector<std::string> before;
  std::vector<Fenced> fenced;
  std::vector<Value> values;
  for (size_t at = 0; at < slots.size(); ++at) {
    const Array& view = tensors_[at].view;
    before.push_back(tensors_[at].bytes(!slots[at].output));
    const bool is_fenced = target == Target::Kind::cpu && !slots[at].output;
    values.emplace_back(is_fenced ? fenced.emplace_back(view).view() : view);
  }
  values.insert(values.end(), scalars_.begin(), scalars_.end());
  if (target == Target::Kind::cuda) {
    call_on_gpu(variant_on_gpu(module, values), tensors_, scalars_);
  } else {
    module.call(values);
  }
  for (size_t at = 0; at < slots.size(); ++at) {
    const std::optional<Node>& output = slots[at].output;
    if (output) compare(*output, tensors_[at], data_[*output]);
    if (tensors_[at].bytes(!output) != before[at])
      throw std::logic_error(cat("the call changed the input or the guard bytes of argument ", at));
  }
}

void Call::write(Listing& listing) const {
  constexpr int64_t kMostValues = 300;
  std::vector<std::string> arguments;
  for (const Guarded& tensor : tensors_) {
    const std::optional<Node>& input = signature_.slots[arguments.size()].input;
    const std::string& name = arguments.emplace_back(cat("a", arguments.size()));
    listing.add(cat("const Array ", name, " = ", tensor.code()));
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
