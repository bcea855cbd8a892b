#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"

namespace {

constexpr int kRefused = 1;
constexpr int kWrongUsage = 2;

void add_settings(CLI::App& command, heddle::cli::Request& request) {
  const auto is_pair = [](const std::string& text) {
    return text.find('=') == std::string::npos ? "'" + text + "' is not KEY=VALUE" : "";
  };
  const auto add = [&](const char* flag, std::vector<std::string>& pairs, const char* help) {
    command.add_option(flag, pairs, help)
        ->allow_extra_args(false)
        ->type_name("KEY=VALUE")
        ->check(is_pair);
  };
  add("--set", request.options, "An option of the operator, or a scalar of the bundle");
  add("--knob", request.knobs, "A knob of the operator's schedule");
}

int dispatch(int argc, char** argv) {
  namespace cli = heddle::cli;
  cli::Request request;
  CLI::App app("Compiles and runs Heddle's operators.", "heddle");
  app.require_subcommand(1);
  app.set_version_flag("--version", HEDDLE_VERSION);

  app.add_subcommand("ops", "List the operators, their tensors and their options")
      ->callback(cli::list_operators);

  CLI::App* run = app.add_subcommand("run", "Run an operator or a bundle on a safetensors file");
  run->add_option("operator", request.subject, "An operator's name, or FILE.heddle")->required();
  run->add_option("input", request.input, "The tensors, under the operator's names for them")
      ->required();
  run->add_option("-o,--output", request.output, "The safetensors file to write")->required();
  add_settings(*run, request);
  run->add_option("--target", request.target, "Where to run; auto takes the GPU if there is one")
      ->check(CLI::IsMember({"auto", "cuda", "cpu", "sim"}));
  run->callback([&] { cli::run(request); });

  CLI::App* compile = app.add_subcommand("compile", "Compile an operator; needs no GPU");
  compile->add_option("operator", request.subject, "An operator's name")->required();
  compile
      ->add_option("--arg", request.placeholders,
                   "A tensor: 'x=bf16[n,64,h,w]', with ':0,2,3,1' for a layout")
      ->allow_extra_args(false);
  add_settings(*compile, request);
  compile->add_option("--arch", request.arch, "The oldest GPU to run on")->capture_default_str();
  compile->add_option("--emit", request.emit, "What to write; ptx is that of the fastest variant")
      ->check(CLI::IsMember({"bundle", "loops", "cuda", "ptx"}));
  compile->add_option("-o,--output", request.output, "The file to write, or - for standard output")
      ->required();
  compile->callback([&] { cli::compile(request); });

  CLI::App* inspect =
      app.add_subcommand("inspect", "Show a bundle's signature, variants, kernels and schedule");
  inspect->add_option("bundle", request.subject, "FILE.heddle")->required();
  inspect->callback([&] { cli::inspect(request); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  return 0;
}

}  // namespace

int heddle::cli::run_command_line(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "heddle: " << error.what() << "\n";
    return kRefused;
  }
}
