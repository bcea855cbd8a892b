// The one include of a notebook: it loads Heddle into cling, and adds pictures and small helpers.
// In a compiled program or at cling's prompt, the pictures come as text.
#pragma once

#ifdef __CLING__
#pragma cling load("libheddle.so")
#endif

#include <heddle/heddle.h>

#include <cmath>
#include <fstream>
#include <iostream>

#ifdef HEDDLE_IN_JUPYTER
#include <xcpp/xdisplay.hpp>
#endif

namespace heddle {

/// Something to look at. All text in the HTML is escaped.
struct View {
  std::string html, text;
};

/// A heat map with the values. A large array shows its first rows and columns.
View view(const Array& array, const std::string& title = "");
/// One for each result of a run.
View view(const std::vector<Array>& arrays);
/// Its name, type and shape. It has no values.
View view(const Tensor& tensor, const std::string& title = "");
View view(const std::vector<Tensor>& tensors);
/// The loop nests.
View view(const Schedule& schedule);
View view(const Module& module);
/// The search's curve, each knob's effect and the winner.
View view(const TuneResult& result);
/// The same, with the value of each knob that a trial left at its default.
View view(const TuneResult& result, const Tunable& op);
View view(const std::vector<Grade>& grades);
inline View view(const View& given) {
  return given;
}

/// The fastest variant's code.
View view_cuda(const Module& module);
View view_ptx(const Module& module);
/// Runs a `sim` module, and shows which block, warp and lane stored each element of an argument, or
/// else loaded it.
View view_threads(const Module& module, const std::vector<Value>& inputs,
                  const std::string& tensor);

struct Timing {
  std::string label, gpu;
  double microseconds = 0, floor = 0;  // 0 with neither a GPU nor a stored measurement
  bool is_stored = false;
};
/// Times a schedule of constant shapes on random floats. With no GPU it takes the measurement that
/// the file of records `stored` has of the same label and loops. With one, it adds any that the
/// file lacks.
Timing time_on_gpu(const std::string& label, const Schedule& schedule,
                   const std::vector<Argument>& arguments, const std::string& stored);
/// Bars against the floor, which say where each time came from.
View view(const std::vector<Timing>& timings);
View view(const Timing& timing);

/// The work of one call, and the arithmetic that the GPU can do in a second.
struct Roofline {
  double bytes = 0, operations = 0, peak_operations = 0;
};
/// The slope of the roof is the bandwidth that the timings' floor was measured at.
View view_roofline(const Roofline& work, const std::vector<Timing>& timings);

/// Prints the claim, or throws it if it does not hold.
void expect(bool holds, const std::string& claim);
/// This machine's GPU, or else `sim`, which follows schedules too.
Target gpu_or_sim();
/// 0, 1, 2, ... in row-major order.
Array counting(Type type, const Array::Sizes& shape);
/// Normally distributed, and the same for the same seed.
Array random_normal(Type type, const Array::Sizes& shape, unsigned seed = 0);
/// What a shell command prints. It throws that if the command fails.
std::string shell(const std::string& command);

/// Makes Halide's errors std::exceptions too, since cling shows the message of no other kind.
bool make_halide_errors_readable();
#ifdef __CLING__
static const bool kHalideErrorsAreReadable = make_halide_errors_readable();
#endif

#ifdef HEDDLE_IN_JUPYTER
inline nlohmann::json mime_bundle_repr(const View& shown) {
  return {{"text/html", shown.html}, {"text/plain", shown.text}};
}
// These show a cell's last expression.
#define HEDDLE_SHOWN(Type)                                    \
  inline nlohmann::json mime_bundle_repr(const Type& value) { \
    return mime_bundle_repr(view(value));                     \
  }
HEDDLE_SHOWN(Array)
HEDDLE_SHOWN(Arrays)
HEDDLE_SHOWN(std::vector<Array>)
HEDDLE_SHOWN(Tensor)
HEDDLE_SHOWN(std::vector<Tensor>)
HEDDLE_SHOWN(Schedule)
HEDDLE_SHOWN(Module)
HEDDLE_SHOWN(TuneResult)
HEDDLE_SHOWN(std::vector<Grade>)
HEDDLE_SHOWN(Timing)
HEDDLE_SHOWN(std::vector<Timing>)
#undef HEDDLE_SHOWN
#endif

/// Shows view(arguments...).
template <typename... Arguments>
void show(const Arguments&... arguments) {
#ifdef HEDDLE_IN_JUPYTER
  std::cout << std::flush;
  xcpp::display(view(arguments...));
#else
  std::cout << view(arguments...).text << "\n";
#endif
}

}  // namespace heddle
