// Directives, and the tuner.
#include <heddle/notebook.h>

#include "python/extension/values.h"

namespace heddle::python {

HEDDLE_HANDLE(Loop, "a Loop");
HEDDLE_CHOICES(GpuAxis, "block_x", "block_y", "block_z", "thread_x", "thread_y", "thread_z", "warp",
               "lane", "cluster_block");
HEDDLE_CHOICES(Memory, "automatic", "shared", "registers");
HEDDLE_CHOICES(Tail, "guard", "exact", "shift_inwards", "round_up", "one_tile", "align");
HEDDLE_CHOICES(TuneOptions::Search, "model", "random", "exhaustive");

// A view that Python kept could outlive its schedule, so each call makes a new one.
template <>
struct Convert<Stage> {
  static Stage from_python(PyObject* object) {
    return (*field<std::shared_ptr<Schedule>>(object, "schedule"))[field<Tensor>(object, "tensor")];
  }
  static Owned to_python(const Stage& /*stage*/) { return none(); }
};

template <>
struct Convert<Split> {
  static Owned to_python(const Split& split) { return pack(split.outer, split.inner); }
};

template <>
struct Convert<Tiles> {
  static Owned to_python(const Tiles& t) {
    return pack(t.outer_rows, t.outer_columns, t.rows, t.columns);
  }
};

template <>
struct Convert<KnobValue> {
  static KnobValue from_python(PyObject* object) {
    return from<std::string>(owned(PyObject_Str(object)).get());
  }
};

template <>
struct Convert<Definition> {
  static Definition from_python(PyObject* object) {
    Definition definition{field<std::vector<Argument>>(object, "arguments")};
    using Directives = std::function<void(const std::shared_ptr<Schedule>&)>;
    if (const auto directives = field<Directives>(object, "schedule")) {
      definition.schedule = [directives, outputs = field<std::vector<Tensor>>(object, "outputs")](
                                const Knobs& knobs) {
        const auto schedule = std::make_shared<Schedule>(outputs, knobs);
        directives(schedule);
        return *schedule;
      };
    }
    return definition;
  }
};

template <>
struct Convert<Tunable> {
  static Tunable from_python(PyObject* object) {
    return {field<std::string>(object, "name"), field<decltype(Tunable::define)>(object, "define"),
            field<std::string>(object, "options")};
  }
};

template <>
struct Convert<Record> {
  static Owned to_python(const Record& record) { return to(record.json()); }
};

template <>
struct Convert<TuneProgress> {
  static Owned to_python(const TuneProgress& p) {
    return pack(p.trials, p.best_microseconds, p.seconds_left);
  }
};

template <>
struct Convert<TuneOptions> {
  static TuneOptions from_python(PyObject* object) {
    TuneOptions options;
#define HEDDLE_FIELD(name) options.name = field<decltype(options.name)>(object, #name)
    HEDDLE_FIELD(records);
    HEDDLE_FIELD(trials);
    HEDDLE_FIELD(seconds);
    HEDDLE_FIELD(seconds_per_trial);
    HEDDLE_FIELD(start);
    HEDDLE_FIELD(fixed);
    HEDDLE_FIELD(search);
    HEDDLE_FIELD(seed);
    HEDDLE_FIELD(tolerance);
    HEDDLE_FIELD(replay);
    HEDDLE_FIELD(export_to);
    HEDDLE_FIELD(arch);
    HEDDLE_FIELD(runner);
    HEDDLE_FIELD(on_progress);
#undef HEDDLE_FIELD
    return options;
  }
};

struct ShownResult {
  TuneResult result;
  View shown;
};

template <>
struct Convert<ShownResult> {
  static Owned to_python(const ShownResult& both) {
    const auto& [result, shown] = both;
    return pack(result.records.all, result.best, result.by_default, result.pruned,
                pack(shown.html, shown.text));
  }
};

namespace {

void add_directives(const Functions& f) {
#define HEDDLE_OF_STAGE(name) f.add("stage_" #name, &Stage::name)
  HEDDLE_OF_STAGE(axis);
  HEDDLE_OF_STAGE(reduce_axis);
  HEDDLE_OF_STAGE(loops);
  HEDDLE_OF_STAGE(extent);
  HEDDLE_OF_STAGE(split);
  HEDDLE_OF_STAGE(fuse);
  HEDDLE_OF_STAGE(fuse_all);
  HEDDLE_OF_STAGE(reorder);
  HEDDLE_OF_STAGE(tile);
  HEDDLE_OF_STAGE(bind);
  HEDDLE_OF_STAGE(vectorize);
  HEDDLE_OF_STAGE(unroll);
  HEDDLE_OF_STAGE(grid_stride);
  HEDDLE_OF_STAGE(reduce_across);
  HEDDLE_OF_STAGE(compute_inline);
  HEDDLE_OF_STAGE(compute_root);
  HEDDLE_OF_STAGE(compute_at);
  HEDDLE_OF_STAGE(store_in);
  HEDDLE_OF_STAGE(row_pitch);
  HEDDLE_OF_STAGE(broadcast);
  HEDDLE_OF_STAGE(combine_in_warps);
  HEDDLE_OF_STAGE(privatize);
  HEDDLE_OF_STAGE(bytes_in_flight);
  HEDDLE_OF_STAGE(prefetch);
  HEDDLE_OF_STAGE(launch_bounds);
#undef HEDDLE_OF_STAGE
#define HEDDLE_OF_SCHEDULE(name) f.add("schedule_" #name, &Schedule::name)
  HEDDLE_OF_SCHEDULE(knob);
  HEDDLE_OF_SCHEDULE(choice);
  HEDDLE_OF_SCHEDULE(constrain);
  HEDDLE_OF_SCHEDULE(cache_write);
  HEDDLE_OF_SCHEDULE(rfactor);
  HEDDLE_OF_SCHEDULE(store_with);
  HEDDLE_OF_SCHEDULE(reduce_together);
  HEDDLE_OF_SCHEDULE(loops);
  HEDDLE_OF_SCHEDULE(explain);
#undef HEDDLE_OF_SCHEDULE
  f.add("schedule_cache_read",
        [](Schedule& s, const Tensor& source, Memory memory, const std::vector<Tensor>& readers,
           const std::optional<Layout>& layout) {
          return layout ? s.cache_read(source, memory, readers, *layout)
                        : s.cache_read(source, memory, readers);
        });
  f.add("schedule_specialize", [](const std::shared_ptr<Schedule>& s, const Expr& condition) {
    return std::shared_ptr<Schedule>(s, &s->specialize(condition));
  });
}

}  // namespace

void add_schedules(const Functions& f) {
  using Tensors = const std::vector<Tensor>&;
  f.add("schedule", [](Tensors outputs, const Knobs& knobs) { return Schedule(outputs, knobs); });
  f.add("default_schedule",
        [](Tensors outputs, const Knobs& knobs) { return default_schedule(outputs, knobs); });
  f.add("copy_schedule", [](const Schedule& schedule) { return schedule; });
  f.add("view_schedule", [](const Schedule& schedule) {
    const View shown = view(schedule);
    return pack(shown.html, shown.text);
  });
  add_directives(f);
  f.add(
      "tune",
      [](const Tunable& op, Tensors placeholders, const std::vector<Value>& inputs,
         const TuneOptions& options) {
        const TuneResult result = tune(op, placeholders, inputs, options);
        return ShownResult{result, view(result, op)};
      },
      Takes::long_time);
  f.add("choose_schedule", [](const Tunable& op, Tensors placeholders, const Target& target,
                              const std::string& records) {
    const Chosen chosen = choose_schedule(op, placeholders, target, Records::load(records));
    return pack(chosen.schedule, chosen.arguments, chosen.origin);
  });
}

}  // namespace heddle::python
