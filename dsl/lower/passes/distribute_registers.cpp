// A stage in registers that a block computes together: each access is then a constant plus a part
// that depends on the thread. If that part is the same in every access, and no two constants ever
// meet in one element, each thread reads only what it wrote. The constants alone then name its
// registers.
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/let_tracker.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

// An index: per_thread + first + (0, 1, ... lanes - 1), where `lane` counts those.
struct Access {
  Expr per_thread;
  int64_t first = 0;
  int lanes = 1;
  Expr lane;
  bool is_store = false;
};

// Calls `rule` on each access to an array, with the index in terms of loops and threads.
class EachAccess : public LetTracker {
 public:
  using Rule = std::function<Expr(const Expr& index, const For* vector_loop, bool is_store)>;
  EachAccess(std::string array, Rule rule) : array_(std::move(array)), rule_(std::move(rule)) {}

 private:
  using LetTracker::visit;

  Stmt visit(const For* op) override {
    const ScopedValue<const For*> loop(vector_loop_,
                                       op->for_type == ForType::Vectorized ? op : nullptr);
    return IRMutator::visit(op);
  }

  Expr visit(const Load* op) override {
    if (op->name != array_) return IRMutator::visit(op);
    return make_load(op->type, array_, rule_(resolved(op->index), vector_loop_, false),
                     mutate(op->predicate));
  }

  Stmt visit(const Store* op) override {
    if (op->name != array_) return IRMutator::visit(op);
    const Expr value = mutate(op->value);
    const Expr mask = mutate(op->predicate);
    return make_store(array_, value, rule_(resolved(op->index), vector_loop_, true), mask);
  }

  std::string array_;
  Rule rule_;
  const For* vector_loop_ = nullptr;
};

class Distribution {
 public:
  Distribution(Kernel& kernel, LocalArray& array) : k_(kernel), array_(array) {
    for (const Binding axis : k_.block.used_axes()) {
      const std::string name = BlockShape::index(axis).as<Variable>()->name;
      first_thread_[name] = 0;
      from_thread_index_[name] = k_.block.index_value(axis);
      ranges_.push(name, Interval(0, static_cast<int>(k_.block.group(axis).size) - 1));
    }
  }

  Stmt apply(const Stmt& s) {
    bool depends_on_thread = false;
    EachAccess(array_.name, [&](const Expr& index, const For*, bool) {
      const Expr simple = simplify(index, true, ranges_);
      depends_on_thread = depends_on_thread || !equal(simple, with_values(simple, first_thread_));
      return index;
    }).mutate(s);
    if (!depends_on_thread && is_const(array_.size)) return s;

    EachAccess(array_.name, [&](const Expr& index, const For* loop, bool is_store) {
      accesses_.push_back(take_apart(index, loop, is_store));
      return index;
    }).mutate(s);
    assign_registers();
    size_t next = 0;
    return EachAccess(array_.name,
                      [&](const Expr&, const For*, bool) {
                        const Access& access = accesses_[next++];
                        const Expr first = registers_.at(access.first);
                        return access.lanes > 1 ? first + access.lane : first;
                      })
        .mutate(s);
  }

 private:
  [[noreturn]] void refuse(const char* problem, const char* fix) const {
    k_.refuse(array_.stage, cat("it is in registers, but ", problem), fix);
  }

  Access take_apart(const Expr& index, const For* vector_loop, bool is_store) {
    Access access;
    access.is_store = is_store;
    Expr start = simplify(index, true, ranges_);
    bool is_regular = true;
    if (vector_loop != nullptr && uses(start, vector_loop->name)) {
      access.lanes = static_cast<int>(constant_value(vector_loop->extent).value());
      access.lane = variable(vector_loop->name);
      const ScopedBinding<Interval> lanes(ranges_, vector_loop->name,
                                          Interval(0, access.lanes - 1));
      start = simplify(start - access.lane, true, ranges_);
      is_regular = !uses(start, vector_loop->name);
    }
    const auto first = constant_value(simplify(with_values(start, first_thread_)));
    if (!is_regular || !first) {
      refuse("it is indexed by a serial loop or by a size known only at run time",
             "unroll or vectorize the loops that index it, or keep it in shared memory");
    }
    access.first = *first;
    access.per_thread = simplify(start - static_cast<int>(*first), true, ranges_);
    return access;
  }

  std::vector<int64_t> for_all_threads(const Expr& per_thread) const {
    const Expr of_thread = with_values(per_thread, from_thread_index_);
    std::vector<int64_t> values;
    for (int thread = 0; thread < k_.block.threads(); ++thread) {
      const Expr value = substitute(kThreadIndex, thread, of_thread);
      values.push_back(constant_value(value).value_or(INT64_MIN));
    }
    return values;
  }

  void assign_registers() {
    const std::vector<int64_t> shifts = for_all_threads(accesses_[0].per_thread);
    bool is_private = std::count(shifts.begin(), shifts.end(), INT64_MIN) == 0;
    std::set<Expr, IRDeepCompare> compared{accesses_[0].per_thread};
    for (const Access& access : accesses_) {
      if (compared.insert(access.per_thread).second) {
        is_private = is_private && for_all_threads(access.per_thread) == shifts;
      }
      for (int lane = 0; access.is_store && lane < access.lanes; ++lane)
        registers_[access.first + lane];
    }
    for (const Access& access : accesses_) {
      for (int lane = 0; lane < access.lanes; ++lane) {
        is_private = is_private && registers_.count(access.first + lane) > 0;
      }
    }
    std::set<int64_t> elements;
    int count = 0;
    for (auto& [constant, number] : registers_) {
      number = count++;
      for (const int64_t shift : std::set<int64_t>(shifts.begin(), shifts.end())) {
        is_private = is_private && elements.insert(constant + shift).second;
      }
    }
    if (!is_private) {
      refuse("a thread would read elements that another thread computed",
             "give it and its readers the same splits and bindings, or keep it in shared memory");
    }
    array_.size = wide(count);
  }

  Kernel& k_;
  LocalArray& array_;
  Substitution first_thread_, from_thread_index_;
  Scope<Interval> ranges_;
  std::vector<Access> accesses_;
  std::map<int64_t, int> registers_;
};

}  // namespace

Stmt distribute_registers(const Stmt& s, Kernel& k) {
  Stmt result = s;
  for (LocalArray& array : k.registers) {
    if (array.is_distributed) result = Distribution(k, array).apply(result);
  }
  return result;
}

}  // namespace heddle::lower
