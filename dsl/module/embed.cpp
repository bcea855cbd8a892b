// A bundle as C99: its bytes, and typed functions over the C ABI. Their signatures depend on the
// operator's alone, so that another schedule changes no caller.
#include <algorithm>
#include <iomanip>
#include <regex>
#include <set>

#include "dsl/module/module_state.h"
#include "dsl/support/embed_notice.h"
#include "dsl/support/keywords.h"
#include "dsl/support/refuse.h"

namespace heddle {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

bool is_identifier(const std::string& word) {
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0 &&
         std::all_of(word.begin(), word.end(), is_word_character) && !is_keyword(word);
}

// The types, macros and constants of the headers that the generated code, or its caller, includes.
bool is_declared_by_a_header(const std::string& word) {
  static const std::regex declared(
      R"(heddle_\w*|HEDDLE_\w*|k?DL[A-Z]\w*|u?int(\d+|ptr|max|_(least|fast)\d+)_t|)"
      R"((U?INT\w*|PTRDIFF|SIZE|WCHAR|WINT|SIG_ATOMIC)_(MIN|MAX|WIDTH|C)|)"
      R"((size|ptrdiff|max_align|nullptr)_t|offsetof|errno|stdin|stdout|stderr|EOF)");
  return std::regex_match(word, declared);
}

std::string in_comment(std::string text) {
  for (size_t at = 1; at < text.size(); ++at) {
    const std::string pair = text.substr(at - 1, 2);
    if (pair == "*/" || pair == "/*" || pair == "??") text.insert(at, " ");
  }
  return text;
}

std::string c_type(DLDataType dtype) {
  if (dtype.code == kDLBool) return "bool";
  if (dtype.code == kDLFloat) return dtype.bits == 64 ? "double" : "float";
  return cat(dtype.code == kDLUInt ? "uint" : "int", int{dtype.bits}, "_t");
}

// Three octal digits end an escape, so whatever follows one is safe.
std::string string_literal(const std::string& bytes) {
  std::ostringstream out;
  out << std::oct << std::setfill('0') << "\"";
  int column = 0;
  for (const char c : bytes) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    if (is_plain) {
      out << c;
    } else {
      out << '\\' << std::setw(3) << int{static_cast<unsigned char>(c)};
    }
    column += is_plain ? 1 : 4;
    if (column >= 92) out << "\"\n    \"";
    if (column >= 92) column = 0;
  }
  out << '"';
  return out.str();
}

class Embedder {
 public:
  Embedder(const rt::Plan& plan, std::string name) : plan_(plan), name_(std::move(name)) {
    std::set<std::string> taken{"args",   "bytes",   "module",          "result",    "shape",
                                "status", "stream",  "strides",         "workspace", "size_t",
                                name_,    "int64_t", "workspace_bytes", "int32_t"};
    for (const rt::Parameter& parameter : plan.parameters) {
      std::string word = parameter.name;
      std::replace_if(word.begin(), word.end(), std::not_fn(is_word_character), '_');
      if (word.empty() || std::isalpha(static_cast<unsigned char>(word[0])) == 0)
        word.insert(0, "arg");
      while (is_keyword(word) || !taken.insert(word).second) word += '_';
      labels_.push_back(word);
    }
    for (std::string word : labels_) {
      if (is_declared_by_a_header(word) || word == name_ + "_module") {
        word.insert(0, "arg_");
        while (word == name_ + "_module" || !taken.insert(word).second) word += '_';
      }
      words_.push_back(word);
    }
  }

  Embedded write(const std::string& bundle) {
    add_call(Scalars::by_value);
    const std::vector<rt::Parameter>& all = plan_.parameters;
    if (std::any_of(all.begin(), all.end(), may_be_on_device) && !first_tensor().empty())
      add_call(Scalars::on_device);
    add_queries();

    const std::string guard = "HEDDLE_KERNEL_" + name_;
    const std::string notice =
        cat(kEmbedNotice, " from the operator ", in_comment(plan_.name), ". Do not edit. */\n");
    const std::string module_function =
        cat("heddle_result ", name_, "_module(const heddle_module** module)");
    return {
        cat(notice, "#ifndef ", guard, "\n#define ", guard,
            "\n\n#include <heddle/runtime.h>\n#include <stdbool.h>\n\n"
            "#ifdef __cplusplus\nextern \"C\" {\n#endif\n",
            header_.str(),
            "\n/* For heddle_preload and heddle_check_status. It lives as long as the program. */\n"
            "HEDDLE_API ",
            module_function, ";\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"),
        cat(notice, "#include \"", name_, ".h\"\n\n",
            "#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n"
            "static const char heddle_bytes[] =\n    ",
            string_literal(bundle), ";\nstatic heddle_module* heddle_loaded;\n\n", module_function,
            " {\n  const heddle_result result =\n"
            "      heddle_load_once(heddle_bytes, sizeof heddle_bytes - 1, &heddle_loaded);\n"
            "  *module = result == HEDDLE_OK ? heddle_loaded : NULL;\n  return result;\n}\n",
            source_.str())};
  }

 private:
  enum class Scalars { by_value, on_device };

  struct Function {
    std::string suffix, comment;
    /// Whether it takes the parameter. The others are passed on as nothing, or as 0.
    std::function<bool(const rt::Parameter&)> takes;
    std::vector<std::string> own_parameters;
    std::string callee, own_arguments;
    Scalars scalars = Scalars::by_value;
  };

  static bool may_be_on_device(const rt::Parameter& parameter) {
    return parameter.role == HEDDLE_SCALAR && !parameter.read_by_host;
  }

  std::string first_tensor() const {
    for (size_t i = 0; i < words_.size(); ++i) {
      if (plan_.parameters[i].role != HEDDLE_SCALAR) return words_[i];
    }
    return "";
  }

  std::string call_comment() const {
    static constexpr std::array kRoles{"read", "written", "read and written", "a number"};
    std::ostringstream out;
    out << "Queues the kernels on `stream`, as heddle_call does. They run on sm_" << plan_.arch
        << " and later.\n *\n";
    for (size_t i = 0; i < words_.size(); ++i) {
      const rt::Parameter& parameter = plan_.parameters[i];
      out << " *   " << words_[i] << ": " << in_comment(parameter.type_text) << ", "
          << kRoles[parameter.role] << (parameter.read_by_host ? " that decides a shape\n" : "\n");
    }
    const rt::Op& bytes = plan_.program[plan_.workspace_bytes];
    const bool needs_workspace = bytes.code != rt::Opcode::constant || bytes.constant > 0;
    out << " *   workspace: "
        << (needs_workspace ? cat("device memory of the size that ", name_, "_workspace_size gives")
                            : "may be null under this schedule")
        << "\n *   status: "
        << (plan_.faults.empty() ? "may be null"
                                 : "a zeroed block, which keeps the first of these faults")
        << "\n";
    for (const rt::Fault& fault : plan_.faults)
      out << " *     " << in_comment(fault.message) << "\n";
    return out.str();
  }

  void add_call(Scalars scalars) {
    const bool is_plain = scalars == Scalars::by_value;
    add({is_plain ? "" : "_indirect",
         is_plain
             ? call_comment()
             : "The same, but the kernels read the numbers from device memory when they run, so "
               "that a\n * replayed graph sees new values.",
         [](const rt::Parameter&) { return true; },
         {"void* workspace", "size_t workspace_bytes", "heddle_status* status", "void* stream"},
         "heddle_call",
         "workspace, workspace_bytes, status, stream",
         scalars});
  }

  void add_queries() {
    const auto decides_sizes = [](const rt::Parameter& parameter) {
      return parameter.role != HEDDLE_OUTPUT && !may_be_on_device(parameter);
    };
    for (size_t i = 0; i < words_.size(); ++i) {
      if (plan_.parameters[i].role != HEDDLE_OUTPUT) continue;
      add({cat("_", labels_[i], "_shape"),
           cat("Gives the shape of ", words_[i], ", of rank ", plan_.parameters[i].shape.size(),
               ", and its fastest strides. Either may be null. No data is read."),
           decides_sizes,
           {"int64_t* shape", "int64_t* strides"},
           "heddle_output_shape",
           cat(i, ", shape, strides")});
    }
    add({"_workspace_size",
         "Gives the size of the workspace. No data is read.",
         decides_sizes,
         {"size_t* bytes"},
         "heddle_workspace_size",
         "bytes"});
  }

  void add(const Function& function) {
    std::vector<std::string> parameters;
    std::ostringstream locals, body;
    for (size_t i = 0; i < words_.size(); ++i) {
      const rt::Parameter& parameter = plan_.parameters[i];
      const std::string& word = words_[i];
      const auto pass = [&](const char* kind, const char* field, const std::string& value) {
        body << "  args[" << i << "].kind = HEDDLE_ARG_" << kind << ";\n  args[" << i << "].value."
             << field << " = " << value << ";\n";
      };
      if (!function.takes(parameter)) {
        pass("INT", "integer", "0");
      } else if (parameter.role != HEDDLE_SCALAR) {
        parameters.push_back("const DLTensor* " + word);
        pass("TENSOR", "tensor", word);
      } else if (function.scalars == Scalars::on_device && may_be_on_device(parameter)) {
        parameters.push_back(cat("const ", c_type(parameter.dtype), "* ", word));
        const std::string view = cat("heddle_number", i);
        locals << "  DLTensor " << view << " = {(void*)" << word << ", {kDLCUDA, 0}, 0, {"
               << int{parameter.dtype.code} << ", " << int{parameter.dtype.bits}
               << ", 1}, NULL, NULL, 0};\n";
        body << "  if (" << first_tensor() << " != NULL) " << view << ".device = " << first_tensor()
             << "->device;\n";
        pass("TENSOR", "tensor", "&" + view);
      } else {
        parameters.push_back(cat(c_type(parameter.dtype), " ", word));
        if (parameter.dtype.code == kDLFloat) {
          pass("FLOAT", "real", "(double)" + word);
        } else {
          pass("INT", "integer", "(int64_t)" + word);
        }
      }
    }
    parameters.insert(parameters.end(), function.own_parameters.begin(),
                      function.own_parameters.end());
    const std::string signature =
        cat("heddle_result ", name_, function.suffix, "(\n    ", join(parameters, ",\n    "), ")");
    header_ << "\n/* " << function.comment << " */\nHEDDLE_API " << signature << ";\n";
    source_ << "\n"
            << signature
            << " {\n  const heddle_module* module;\n  const heddle_result result = " << name_
            << "_module(&module);\n  heddle_arg args[" << words_.size() << "];\n"
            << locals.str() << "  if (result != HEDDLE_OK) return result;\n"
            << body.str() << "  return " << function.callee << "(module, args, " << words_.size()
            << ", " << function.own_arguments << ");\n}\n";
  }

  const rt::Plan& plan_;
  std::string name_;
  std::vector<std::string> labels_;  // the parameters' names, as parts of a function's
  std::vector<std::string> words_;   // and by themselves
  std::ostringstream header_, source_;
};

}  // namespace

Embedded Module::embedded(const std::string& name) const {
  if (!is_identifier(name) || name == "main" || is_declared_by_a_header(name) ||
      is_declared_by_a_header(name + "_module")) {
    fail(HEDDLE_ERROR_ARGUMENT, "'", name,
         "' cannot name a C function: take an identifier that is no keyword, and that C's, "
         "DLPack's and Heddle's headers do not use");
  }
  return Embedder(state_->plan, name).write(bundle());
}

}  // namespace heddle
