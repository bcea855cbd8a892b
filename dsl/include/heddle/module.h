// A built operator: run it, read its code, or save it as a bundle.
#pragma once

#include <heddle/argument.h>
#include <heddle/array.h>

#include <array>
#include <iosfwd>
#include <optional>

namespace heddle {

struct Target {
  enum class Kind { cuda, cpu, sim };

  Kind kind = Kind::cuda;
  int arch = 90;
  /// Architectures for which a bundle also holds machine code, so that it starts with no JIT.
  std::vector<int> cubins = {};
  /// Of this machine's GPU. Among tuning records, those of that GPU come first.
  std::string gpu_name = {};

  /// PTX for sm_`arch` and later. Building needs no GPU.
  static Target cuda(int arch = 90) { return {Kind::cuda, arch}; }
  /// Halide's own CPU back end, with a schedule of its own.
  static Target cpu() { return {Kind::cpu}; }
  /// The CUDA source of `cuda`, compiled by the host compiler and run a thread at a time.
  static Target sim(int arch = 90) { return {Kind::sim, arch}; }
  /// The GPU of this machine. Throws, with the cause, if there is none that Heddle can use.
  static Target gpu();
  /// That GPU, or else the CPU.
  static Target automatic();

  /// "cuda (sm_90)", "cpu" or "sim".
  std::string name() const;
};

/// An array or a number to call a module with.
struct Value {
  Value(const Array& array) : array(std::make_shared<Array>(array)) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Value(T number) {
    if constexpr (std::is_integral_v<T>) {
      integer = number;
    } else {
      real = number;
    }
  }

  std::shared_ptr<const Array> array;
  std::optional<int64_t> integer;
  double real = 0;
};

/// A vector whose element outlives it in `m.run(inputs)[0]`. A notebook shows that expression only
/// after its temporaries are gone.
struct Arrays : std::vector<Array> {
  Array operator[](size_t index) const { return at(index); }
};

struct KernelInfo {
  std::string name, variant;
  int threads = 1;
  /// Such as "thread_x 32, thread_y 4".
  std::string block_shape;
  /// Unknown if it depends on the sizes.
  std::optional<int64_t> shared_bytes;
  /// As ptxas reports them for the target's architecture.
  int registers = 0, spilled_bytes = 0;
};

/// How one kernel used memory in a run on `sim`.
struct Grade {
  std::string kernel;
  int64_t bytes_needed = 0;     // of global memory, that the lanes asked for
  int64_t sectors_touched = 0;  // of 32 bytes, summed over the warps' requests
  int64_t shared_requests = 0;
  int64_t bank_conflicts = 0;  // passes beyond those that the requests' bytes need
  int64_t lanes = 0;           // 32 for each request
  int64_t idle_lanes = 0;
};
std::ostream& operator<<(std::ostream& out, const Grade& grade);

/// One thread's load or store of one element, in a run on `sim`.
struct Touch {
  std::string kernel;
  int block = 0, thread = 0;
  int64_t element = 0;  // its row-major position
  bool is_store = false;
};

/// C99 source that holds a bundle, and a header with a typed function for it.
struct Embedded {
  std::string header, source;
};

struct ModuleState;

/// Copies are the same module, and many threads may use it at once.
class Module {
 public:
  explicit Module(std::shared_ptr<const ModuleState> state) : state_(std::move(state)) {}

  /// Opens a bundle, which runs on `cuda`.
  static Module load(const std::string& path);

  Target target() const;
  std::vector<heddle_parameter> parameters() const;

  /// Takes every argument but the outputs, and returns the outputs and the in-place arrays in the
  /// order of the signature. On `cuda` it copies to the GPU and back; the C ABI does not.
  Arrays run(const std::vector<Value>& inputs) const;
  /// Takes every argument, and returns the name of the variant that ran.
  std::string call(const std::vector<Value>& arguments) const;
  /// Like `run`: the median time of a call in microseconds, with no copies and, on a GPU, a cold
  /// L2 cache. Refused on `sim`, whose time means nothing.
  double time(const std::vector<Value>& inputs) const;
  /// Like `run`, on `sim` only: how each kernel used memory.
  std::vector<Grade> grade(const std::vector<Value>& inputs) const;
  /// Like `run`, on `sim` only: who touched the elements of the argument `tensor`, in order.
  std::vector<Touch> touches(const std::vector<Value>& inputs, const std::string& tensor) const;
  /// Like `run`: the bytes of workspace that the call takes.
  size_t workspace_bytes(const std::vector<Value>& inputs) const;

  /// The scheduled loop nests.
  std::string loops() const;
  /// Why each kernel was mapped as it was, as `Schedule::explain` says. A loaded bundle does not
  /// know.
  std::string explain() const;
  /// The definitions, and one variant's kernels after each pass or only `after` one, with the time
  /// that the pass took. The text is for people, and may change between releases.
  std::string ir(const std::string& after = "", size_t variant = 0) const;
  /// The kernels of every variant. Without the prelude it is for reading; with it, it compiles.
  std::string cuda_source(bool with_prelude = false) const;
  /// The PTX of one variant, on `cuda`, as one file. The first is the fastest.
  std::string ptx(size_t variant = 0) const;
  std::vector<std::string> variants() const;
  std::vector<KernelInfo> kernels() const;
  /// The signature, variants, kernels and schedule.
  std::string describe() const;
  /// The signature, what it needs of the machine, and the variants, on one screen.
  std::string summary() const;
  /// Like `run`, but nothing runs: the call's variant and kernels, and a line that starts with
  /// "slow:" for each reason why it will leave much of the GPU's speed unused.
  std::string describe_call(const std::vector<Value>& inputs) const;

  std::string bundle() const;
  void save(const std::string& path) const;
  /// The function is called `name`, and the source includes "`name`.h".
  Embedded embedded(const std::string& name) const;

  const ModuleState& state() const { return *state_; }

 private:
  std::shared_ptr<const ModuleState> state_;
};

}  // namespace heddle
