#include "dsl/ops/registry/parse.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <regex>

namespace heddle::registry {
namespace {

// False unless all of the text is one number in range.
template <typename T>
bool parse(const std::string& text, T& value) {
  const bool has_plus = text.size() > 1 && text[0] == '+' && text[1] != '-';
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data() + (has_plus ? 1 : 0), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

bool remove_prefix(std::string& text, std::string_view prefix) {
  const bool has_it = text.rfind(prefix, 0) == 0;
  if (has_it) text.erase(0, prefix.size());
  return has_it;
}

// Heddle's name for what PyTorch, NumPy or safetensors calls a type.
std::string own_type_name(const std::string& text) {
  static const std::map<std::string, std::string> others{
      {"half", "f16"},       {"float", "f32"},
      {"double", "f64"},     {"short", "i16"},
      {"int", "i32"},        {"long", "i64"},
      {"f8_e4m3", "f8e4m3"}, {"float8_e4m3fn", "f8e4m3"},
      {"f8_e5m2", "f8e5m2"}, {"float8_e5m2", "f8e5m2"}};
  std::string name = lower_case(text);
  remove_prefix(name, "torch.");
  if (others.count(name) > 0) return others.at(name);
  for (const auto& [kind, own] :
       {std::pair{"bfloat", "bf"}, {"float", "f"}, {"fp", "f"}, {"uint", "u"}, {"int", "i"}}) {
    if (remove_prefix(name, kind)) return own + name;
  }
  return name;
}

Type parse_type(const std::string& text, const std::string& subject) {
  const std::vector<Type> types{bf16, f16, f32, f64, f8e4m3, f8e5m2, i8,     i16,
                                i32,  i64, u8,  u16, u32,    u64,    boolean};
  for (const Type type : types) {
    if (type_name(type) == own_type_name(text)) return type;
  }
  refuse_value(subject, ": '", text, "' is no dtype; the choices are ",
               join(types, ", ", type_name));
}

}  // namespace

int64_t parse_integer(const std::string& text, const std::string& subject, int64_t least,
                      int64_t most) {
  int64_t value = 0;
  if (!parse(text, value) || value < least || value > most) {
    refuse_value(subject, ": '", text, "' is not an integer from ", least, " to ", most);
  }
  return value;
}

double parse_real(const std::string& text, const std::string& subject) {
  double value = 0;
  if (!parse(text, value)) refuse_value(subject, ": '", text, "' is not a number");
  return value;
}

int parse_architecture(const std::string& text) {
  static const std::regex form(R"((?:sm|compute)?[_-]?(\d\d?)\.?(\d)[af]?(?:\+ptx)?)");
  const std::string name = lower_case(trimmed(text));
  std::smatch parts;
  if (!std::regex_match(name, parts, form))
    refuse_value("'", text, "' is no architecture; name one, such as sm_80, sm_90 or 9.0");
  return std::stoi(parts.str(1) + parts.str(2));
}

std::vector<std::string> list_items(const std::string& text) {
  std::string inner = trimmed(text);
  for (const std::string brackets : {"()", "[]"}) {
    if (inner.size() > 1 && inner.front() == brackets[0] && inner.back() == brackets[1]) {
      inner = trimmed(inner.substr(1, inner.size() - 2));
    }
  }
  std::vector<std::string> items;
  std::istringstream in(inner);
  for (std::string item; std::getline(in, item, ',');) items.push_back(trimmed(item));
  return items;
}

std::string trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos
             ? ""
             : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

bool is_identifier(const std::string& text) {
  return !text.empty() &&
         (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '_');
}

Tensor parse_placeholder(const std::string& text, const std::string& subject) {
  const size_t equals = text.find('=');
  const size_t open = text.find('[', equals);
  const size_t close = text.find(']', open);
  const std::string rest = close == std::string::npos ? "" : trimmed(text.substr(close + 1));
  if (close == std::string::npos || (!rest.empty() && rest[0] != ':')) {
    refuse_value(subject, ": expected the form x=bf16[n,64] or x=bf16[n,64]:1,0");
  }
  Shape shape;
  for (const std::string& size : list_items(text.substr(open, close - open + 1))) {
    shape.push_back(is_identifier(size)
                        ? Expr(Size(size))
                        : Expr(static_cast<int>(parse_integer(size, subject, 0, INT32_MAX))));
  }
  Layout layout;
  for (const std::string& axis : list_items(rest.empty() ? "" : rest.substr(1))) {
    layout.push_back(static_cast<int>(parse_integer(axis, subject, 0, HEDDLE_MAX_RANK - 1)));
  }
  return placeholder(trimmed(text.substr(0, equals)), shape,
                     parse_type(trimmed(text.substr(equals + 1, open - equals - 1)), subject),
                     layout);
}

std::optional<Tensor> find_named(const std::vector<Tensor>& tensors, const std::string& name) {
  const auto found = std::find_if(tensors.begin(), tensors.end(),
                                  [&](const Tensor& tensor) { return tensor.name() == name; });
  return found == tensors.end() ? std::nullopt : std::optional(*found);
}

}  // namespace heddle::registry
