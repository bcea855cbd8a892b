// What must be known of untrusted JSON before it is parsed. The library's parser can report this to
// a callback, but then takes quadratic time over a list of objects.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <set>

namespace heddle {

class JsonOutline : nlohmann::json::json_sax_t {
 public:
  /// It stops at the first error, which the parser will find again.
  JsonOutline(std::string_view text, int deepest) : deepest_(deepest) {
    nlohmann::json::sax_parse(text, static_cast<json_sax*>(this));
  }

  bool is_too_deep() const { return depth_ > deepest_; }
  /// Of the outermost object.
  const std::optional<std::string>& repeated_key() const { return repeated_key_; }

 private:
  bool start_object(size_t /*size*/) override { return ++depth_ <= deepest_; }
  bool start_array(size_t /*size*/) override { return ++depth_ <= deepest_; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool key(string_t& key) override {
    if (depth_ == 1 && !keys_.insert(key).second) repeated_key_ = key;
    return true;
  }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  int deepest_, depth_ = 0;
  std::set<std::string> keys_;
  std::optional<std::string> repeated_key_;
};

}  // namespace heddle
