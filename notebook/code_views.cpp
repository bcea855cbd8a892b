#include <heddle/notebook.h>

#include <regex>

#include "dsl/support/html.h"
#include "runtime/text.h"

namespace heddle {
namespace {

// Each pattern is one group, for one of these: comments, keywords, accesses and bindings, numbers.
constexpr std::array kStyles{"color:#6a737d", "color:#a626a4", "color:#0b7a52;font-weight:bold",
                             "color:#1c5fb8"};
constexpr const char* kNumber = R"(\b\d[\w.]*)";

View highlighted(const std::string& code, const char* comment, const char* keywords,
                 const char* emphasized) {
  const std::regex token(
      cat("(", comment, ")|(", keywords, ")|(", emphasized, ")|(", kNumber, ")"));
  std::string body;
  auto rest = code.begin();
  for (std::sregex_iterator match(code.begin(), code.end(), token), end; match != end; ++match) {
    size_t group = 0;
    while (!(*match)[group + 1].matched) ++group;
    body += cat(html::escaped(match->prefix()), "<span style='", kStyles.at(group), "'>",
                html::escaped(match->str()), "</span>");
    rest = (*match)[0].second;
  }
  return {
      cat("<pre style='background:#f3f5f9;color:#1c2330;padding:10px;margin:4px 0;max-height:640px;"
          "overflow:auto;white-space:pre-wrap;font-family:monospace;font-size:12.5px;line-height:1."
          "35'>",
          body, html::escaped({rest, code.end()}), "</pre>"),
      code};
}

View loop_nest(const std::string& loops) {
  return highlighted(loops, R"(\[\.\.\.\]|\.\.\.)",
                     R"(\b(?:kernel|for|in|compute|prefetch|when|otherwise)\b)", R"(\[\w+\])");
}

std::string declaration(const Tensor& tensor, const std::string& name) {
  return cat(name, ": ", type_name(tensor.type()), "[", join(tensor.shape(), ","), "]\n");
}

View definitions(const std::string& declarations) {
  return highlighted(
      declarations + "// A Tensor is only a definition. For values, build and run it.", "//.*",
      R"(\b(?:[iuf]\d\w*|bf16|bool)(?=\[))", R"(\b(?:min|max)\b)");
}

}  // namespace

View view(const Tensor& tensor, const std::string& title) {
  return definitions(declaration(tensor, title.empty() ? tensor.name() : title));
}

View view(const std::vector<Tensor>& tensors) {
  return definitions(
      join(tensors, "", [](const Tensor& tensor) { return declaration(tensor, tensor.name()); }));
}

View view(const Schedule& schedule) {
  return loop_nest(schedule.loops());
}

View view(const Module& module) {
  return loop_nest(module.loops());
}

View view_cuda(const Module& module) {
  const std::string all = module.cuda_source();
  const std::string source = all.substr(0, all.find("\n// Variant ", 1));
  return highlighted(
      source.substr(source.find_first_not_of('\n')), "//.*",
      R"(\b(?:namespace|const|void|int|bool|float|auto|for|if|else|return|true|false)"
      R"(|[iuf](?:8|16|32|64)|bf16|Vec|__restrict__|HEDDLE_[A-Z]+)\b)",
      R"(\b(?:load|store|gather|scatter|add_to|prefetch|shuffle|ballot|sync_|(?:thread|block)_index)\w*(?=[<(]))");
}

View view_ptx(const Module& module) {
  // What comes before the first kernel is the same in every module.
  const std::string ptx = module.ptx();
  return highlighted(
      ptx.substr(std::min(ptx.find(".visible .entry"), ptx.size())), "//.*",
      R"(\.(?:visible|entry|reg|maxntid|extern)\b)",
      R"(\b(?:(?:ld|st|red|atom|prefetch)\.(?:global|shared)|shfl|vote|bar)\b[\w.:]*)");
}

}  // namespace heddle
