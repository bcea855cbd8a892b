#include "cli/command_line.h"
#include "cli/operators.h"

int main(int argc, char** argv) {
  heddle_add_operators(heddle::cli::operators());
  return heddle::cli::run_command_line(argc, argv);
}
