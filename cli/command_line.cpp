#include "cli/command_line.h"

#include <heddle/runtime.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"

namespace {

constexpr int kRefused = 1;
constexpr int kWrongUsage = 2;

void add_pairs(CLI::App& command, const char* flag, std::vector<std::string>& pairs,
               const char* help) {
  const auto is_pair = [](const std::string& text) {
    return text.find('=') == std::string::npos ? "'" + text + "' is not KEY=VALUE" : "";
  };
  command.add_option(flag, pairs, help)
      ->allow_extra_args(false)
      ->type_name("KEY=VALUE")
      ->check(is_pair);
}

void add_placeholders(CLI::App& command, heddle::cli::Request& request) {
  command
      .add_option("--arg", request.placeholders,
                  "A tensor: 'x=bf16[n,64,h,w]', with ':0,2,3,1' for a layout")
      ->allow_extra_args(false);
}

void add_settings(CLI::App& command, heddle::cli::Request& request) {
  add_pairs(command, "--set", request.options,
            "An option of the operator, or a scalar of the bundle");
  add_pairs(command, "--knob", request.knobs, "A knob of the operator's schedule");
  command.add_option("--records", request.records, "Tuning records to take the schedule from")
      ->allow_extra_args(false);
  command.add_flag("--default-schedule", request.takes_default,
                   "Take no record, not even a shipped one");
  command.add_flag(
      "--explain", request.explains,
      "Say which record gave the schedule, why each kernel was mapped so, and what slows the call");
}

void add_tuning_commands(CLI::App& app, heddle::cli::Request& request) {
  namespace cli = heddle::cli;
  CLI::App* tune = app.add_subcommand("tune", "Search an operator's knobs on your own tensors");
  tune->add_option("operator", request.subject, "An operator's name")->required();
  tune->add_option("inputs", request.inputs, "Safetensors files, one for each shape to tune")
      ->required();
  tune->add_option("--records", request.records, "The file to resume from and append to")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  add_placeholders(*tune, request);
  add_pairs(*tune, "--set", request.options, "An option of the operator");
  add_pairs(*tune, "--knob", request.knobs, "A knob to keep at this value");
  add_pairs(*tune, "--start", request.start, "A knob's value in the first trial");
  tune->add_option("--trials", request.trials, "How many candidates to measure (default 64)");
  tune->add_option("--seconds", request.seconds, "How long to search");
  tune->add_option("--time-limit", request.time_limit, "Seconds for one trial")
      ->capture_default_str();
  tune->add_option("--search", request.search, "How to choose candidates")
      ->check(CLI::IsMember({"model", "random", "exhaustive"}))
      ->capture_default_str();
  tune->add_option("--seed", request.seed, "Of the search");
  tune->add_option("--tolerance", request.tolerance,
                   "How far a result may be from the cpu target's");
  CLI::Option* replay =
      tune->add_option("--replay", request.replay, "Take times from these records, not from a GPU");
  tune->add_option("--export", request.export_to,
                   "Build candidates into this folder, for heddle_runner")
      ->excludes(replay);
  tune->add_option("--arch", request.arch, "The GPU to export for")->capture_default_str();
  tune->callback([&] { cli::tune(request); });

  CLI::App* merge = app.add_subcommand("merge", "Add tuning records to a file that lacks them");
  merge->add_option("inputs", request.inputs, "Files of records")->required();
  merge->add_option("--records", request.records, "The file to append to")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  merge->add_flag("--winners", request.only_winners, "Take only the best of each search");
  merge->callback([&] { cli::merge(request); });

  CLI::App* report = app.add_subcommand("report", "Make a web page of tuning records");
  report->add_option("records", request.inputs, "Files of records")->required();
  report->add_option("-o,--output", request.output, "The HTML file to write")->required();
  report->callback([&] { cli::report(request); });
}

int dispatch(int argc, char** argv) {
  namespace cli = heddle::cli;
  cli::Request request;
  CLI::App app("Compiles, runs and tunes Heddle's operators.", "heddle");
  app.require_subcommand(1);
  app.set_version_flag("--version", heddle_version());

  app.add_subcommand("ops", "List the operators, their tensors and their options")
      ->callback(cli::list_operators);

  CLI::App* run = app.add_subcommand("run", "Run an operator or a bundle on a safetensors file");
  run->add_option("operator", request.subject, "An operator's name, or FILE.heddle")->required();
  run->add_option("input", request.inputs, "The tensors, under the operator's names for them")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  run->add_option("-o,--output", request.output, "The safetensors file to write")->required();
  add_settings(*run, request);
  run->add_option("--target", request.target, "Where to run; auto takes the GPU if there is one")
      ->check(CLI::IsMember({"auto", "cuda", "cpu", "sim"}));
  run->callback([&] { cli::run(request); });

  CLI::App* compile = app.add_subcommand("compile", "Compile an operator; needs no GPU");
  compile->add_option("operator", request.subject, "An operator's name")->required();
  add_placeholders(*compile, request);
  add_settings(*compile, request);
  compile->add_option("--arch", request.arch, "The oldest GPU to run on")->capture_default_str();
  compile
      ->add_option("--cubin", request.cubins,
                   "A GPU to add machine code for, which spares it the JIT")
      ->allow_extra_args(false);
  compile
      ->add_option("--emit", request.emit,
                   "What to write; ir and ptx are those of the fastest variant")
      ->check(CLI::IsMember({"bundle", "loops", "ir", "cuda", "ptx"}));
  compile->add_option("--after", request.after, "With --emit ir, the one pass to show");
  compile->add_option("-o,--output", request.output,
                      "The file to write, or - for standard output, where text goes by default");
  compile->callback([&] {
    if (request.emit == "bundle" && request.output.empty()) throw CLI::RequiredError("--output");
    if (!request.after.empty() && request.emit != "ir")
      throw CLI::RequiresError("--after", "--emit ir");
    cli::compile(request);
  });

  CLI::App* inspect =
      app.add_subcommand("inspect", "Show a bundle's signature, variants, kernels and schedule");
  inspect->add_option("bundle", request.subject, "FILE.heddle")->required();
  inspect->callback([&] { cli::inspect(request); });

  CLI::App* embed =
      app.add_subcommand("embed", "Write a bundle as NAME.c, with typed functions in NAME.h");
  embed->add_option("bundle", request.subject, "FILE.heddle")->required();
  embed->add_option("--name", request.name, "Of the C function")->required();
  embed->add_option("-o,--output", request.output, "The folder to write into")->required();
  embed->callback([&] { cli::embed(request); });

  add_tuning_commands(app, request);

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
