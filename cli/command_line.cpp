#include "cli/command_line.h"

#include <heddle/runtime.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "cli/output.h"
#include "dsl/support/spelling.h"
#include "runtime/text.h"

namespace {

constexpr int kRefused = 1;
constexpr int kWrongUsage = 2;

CLI::App* add_command(CLI::App& app, const char* name, const char* help,
                      const std::string& example) {
  return app.add_subcommand(name, help)->footer("Example:\n  heddle " + example);
}

// The parser would name only what it then misses, such as a command or a required flag.
std::string usage_error(const CLI::App* app, const CLI::Error& error) {
  const std::vector<CLI::App*> given = app->get_subcommands();
  const std::vector<std::string> stray = app->remaining();
  const bool starts_wrong = !stray.empty() && stray[0].rfind('-', 0) != 0;
  const CLI::App* command = given.empty() || starts_wrong ? app : given[0];
  std::vector<std::string> commands, flags;
  for (const CLI::App* each : app->get_subcommands(nullptr)) commands.push_back(each->get_name());
  for (const CLI::Option* option : command->get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  const std::string listing = "; the commands are " + heddle::join(commands, ", ");
  std::string message = error.what() + (given.empty() ? listing : "");
  for (const std::string& word : command->remaining()) {
    const std::string name = word.substr(0, word.find('='));
    const bool is_flag = name.size() > 2 && name.rfind("--", 0) == 0;
    if (!is_flag && command != app) continue;
    const std::string hint = heddle::suggestion(name, is_flag ? flags : commands);
    message = heddle::cat("there is no ", is_flag ? "flag " : "command ", name,
                          hint.empty() && !is_flag ? listing : hint);
    break;
  }
  return "heddle: " + message + "\nRun with --help for more information.\n";
}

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

// An empty name is most likely that of a variable which is not set.
CLI::Option* add_output(CLI::App& command, heddle::cli::Request& request, const char* help) {
  return command.add_option("-o,--output", request.output, help)
      ->check([](const std::string& path) { return path.empty() ? "its name is empty" : ""; });
}

void add_placeholders(CLI::App& command, heddle::cli::Request& request) {
  command
      .add_option("--arg", request.placeholders,
                  "A tensor: 'x=bf16[n,64,h,w]', with ':0,2,3,1' for a layout")
      ->allow_extra_args(false);
}

void add_gradient_flag(CLI::App& command, heddle::cli::Request& request) {
  command.add_flag("--gradient", request.is_gradient,
                   "Take the operator's gradient, which also reads grad_out and gives grad_TENSOR");
}

void add_settings(CLI::App& command, heddle::cli::Request& request) {
  add_gradient_flag(command, request);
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
  CLI::App* tune = add_command(app, "tune", "Search an operator's knobs on your own tensors",
                               "tune pad in.safetensors --set pads=1,1 --records pad.jsonl");
  tune->add_option("operator", request.subject, "An operator's name")->required();
  tune->add_option("inputs", request.inputs, "Safetensors files, one for each shape to tune")
      ->required();
  tune->add_option("--records", request.records, "The file to resume from and append to")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  add_placeholders(*tune, request);
  add_gradient_flag(*tune, request);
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

  CLI::App* merge = add_command(app, "merge", "Add tuning records to a file that lacks them",
                                "merge new.jsonl --records pad.jsonl");
  merge->add_option("inputs", request.inputs, "Files of records")->required();
  merge->add_option("--records", request.records, "The file to append to")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  merge->add_flag("--winners", request.only_winners, "Take only the best of each search");
  merge->callback([&] { cli::merge(request); });

  CLI::App* report = add_command(app, "report", "Make a web page of tuning records",
                                 "report pad.jsonl -o pad.html");
  report->add_option("records", request.inputs, "Files of records")->required();
  add_output(*report, request, "The HTML file to write")->required();
  report->callback([&] { cli::report(request); });
}

int dispatch(int argc, char** argv) {
  namespace cli = heddle::cli;
  cli::Request request;
  CLI::App app("Compiles, runs and tunes Heddle's operators.", "heddle");
  app.require_subcommand(1);
  app.footer("Example:\n  heddle ops pad");
  app.failure_message(usage_error);
  app.set_version_flag("--version", heddle_version());

  CLI::App* ops = add_command(
      app, "ops", "Say what each operator does, with its tensors and options", "ops pad");
  ops->add_option("operator", request.subject, "The one operator to show");
  ops->callback([&] { cli::list_operators(request); });

  CLI::App* run =
      add_command(app, "run", "Run an operator or a bundle on a safetensors file",
                  "run pad in.safetensors --set pads=1,1 --set mode=reflect -o out.safetensors");
  run->add_option("operator", request.subject, "An operator's name, or FILE.heddle")->required();
  run->add_option("input", request.inputs, "The tensors, under the operator's names for them")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  add_output(*run, request, "The safetensors file to write, or - for standard output")->required();
  add_settings(*run, request);
  run->add_option("--target", request.target, "Where to run; auto takes the GPU if there is one")
      ->check(CLI::IsMember({"auto", "cuda", "cpu", "sim"}));
  run->callback([&] { cli::run(request); });

  CLI::App* compile =
      add_command(app, "compile", "Compile an operator; needs no GPU",
                  "compile pad --arg 'x=bf16[n,64]' --set pads=1,1 --arch sm_80 -o pad.heddle");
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
  add_output(*compile, request,
             "The file to write, or - for standard output, where text goes by default");
  compile->callback([&] {
    if (request.emit == "bundle" && request.output.empty()) throw CLI::RequiredError("--output");
    if (!request.after.empty() && request.emit != "ir")
      throw CLI::RequiresError("--after", "--emit ir");
    cli::compile(request);
  });

  CLI::App* inspect =
      add_command(app, "inspect", "Show a bundle's signature, what it needs, and its variants",
                  "inspect pad.heddle");
  inspect->add_flag("--all", request.shows_all,
                    "Also show each variant's guards and kernels, and the schedule");
  inspect->add_option("bundle", request.subject, "FILE.heddle")->required();
  inspect->callback([&] { cli::inspect(request); });

  CLI::App* embed =
      add_command(app, "embed", "Write a bundle as NAME.c, with typed functions in NAME.h",
                  "embed pad.heddle --name pad_rows -o .");
  embed->add_option("bundle", request.subject, "FILE.heddle")->required();
  embed->add_option("--name", request.name, "Of the C function")->required();
  add_output(*embed, request, "The folder to write into")->required();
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
    const int status = dispatch(argc, argv);
    flush_standard_output();
    return status;
  } catch (const std::exception& error) {
    std::cerr << "heddle: " << error.what() << "\n";
    return kRefused;
  }
}
