#include "tests/properties/expressions/shrink.h"

#include <algorithm>

#include "runtime/text.h"
#include "tests/properties/expressions/interpreter.h"
#include "tests/properties/expressions/watch.h"

namespace heddle::test::expressions {
namespace {

constexpr int kMostBuilds = 150;
constexpr size_t kGistLetters = 28;
// Past this, the builds are better spent on dropping whole trees.
constexpr int kMostTreesToPrune = 3;

// The first plain words of a refusal tell it from another, whatever the names and numbers in it.
std::string gist(const Failure& failure) {
  if (failure.symptom != Failure::Symptom::refused) return "";
  std::istringstream words(failure.message);
  std::string kept;
  for (std::string word; kept.size() < kGistLetters && words >> word;) {
    if (word.find_first_of("0123456789_(") == std::string::npos) kept += word;
  }
  return kept;
}

// Nodes that were shared stay so.
Tree rewritten(const Tree& tree, std::map<Tree, Tree>& replacements) {
  if (const auto found = replacements.find(tree); found != replacements.end()) return found->second;
  Node node = *tree;
  for (Tree& operand : node.operands) operand = rewritten(operand, replacements);
  return replacements[tree] = node.operands == tree->operands ? tree : tree_of(node);
}

void replace(Batch& batch, const Tree& old_tree, const Tree& new_tree) {
  std::map<Tree, Tree> replacements{{old_tree, new_tree}};
  for (Output& output : batch.outputs) {
    for (Tree& tree : output) tree = rewritten(tree, replacements);
  }
}

// A new input that holds what `tree` gives.
Tree loaded(Batch& batch, const Tree& tree) {
  const std::string name = cat(tree->kind.name, "_", batch.calls[0].values.size());
  for (Call& call : batch.calls) {
    std::vector<Number>& values = call.values[name];
    for (int at = 0; at < call.rows * call.n; ++at)
      values.push_back(interpret(*tree, call, at / call.n, at % call.n).value_or(0));
  }
  return tree_of({Node::Form::load, tree->kind, name});
}

class Shrinker {
 public:
  Shrinker(Finding finding, Target target)
      : best_(std::move(finding)), target_(std::move(target)) {}

  Finding run() {
    if (best_.failure.symptom == Failure::Symptom::wrong) keep_wrong_tree();
    drop_from([](Batch& batch) -> auto& { return batch.outputs; });
    for (size_t which = 0; which < batch().outputs.size(); ++which)
      drop_from([which](Batch& batch) -> auto& { return batch.outputs[which]; });
    drop_from([](Batch& batch) -> auto& { return batch.calls; });
    simplify_shapes();
    while (count_expressions(batch()) <= kMostTreesToPrune && (take_subtree() || prune())) continue;
    if (batch().calls.size() == 1) keep_one_element();
    return best_;
  }

 private:
  const Batch& batch() const { return best_.batch; }

  // Keeps the change if the symptom stays.
  bool attempt(const std::function<void(Batch&)>& change) {
    if (++builds_ > kMostBuilds) return false;
    Batch changed = batch();
    change(changed);
    const std::optional<Failure> failure = watched_check(changed, target_);
    if (!failure || failure->symptom != best_.failure.symptom ||
        gist(*failure) != gist(best_.failure))
      return false;
    best_ = {changed, *failure};
    return true;
  }

  void keep_wrong_tree() {
    const Failure::Place place = best_.failure.place;
    const Output output = batch().outputs[place.output];
    for (const Output& kept : {Output{output[place.tree]}, output}) {
      const auto keep = [&](Batch& batch) {
        batch.outputs = {kept};
        batch.calls = {batch.calls[place.call]};
      };
      if (attempt(keep)) return;
    }
  }

  // First halves of the list, then quarters, and so on.
  template <typename List>
  void drop_from(List list) {
    const auto size = [&] { return list(best_.batch).size(); };
    for (size_t length = size(); length > 1;) {
      length = (std::min(length, size()) + 1) / 2;
      for (size_t at = 0; at < size() && length < size();) {
        const auto drop = [&](Batch& batch) {
          auto& items = list(batch);
          items.erase(items.begin() + at, items.begin() + std::min(at + length, items.size()));
        };
        if (!attempt(drop)) at += length;
      }
    }
  }

  void simplify_shapes() {
    if (batch().strides != Batch::Strides::dense)
      attempt([](Batch& batch) { batch.strides = Batch::Strides::dense; });
    if (batch().is_limited) attempt([](Batch& batch) { batch.is_limited = false; });
    if (batch().is_symbolic && batch().calls.size() == 1)
      attempt([](Batch& batch) { batch.is_symbolic = false; });
  }

  bool take_subtree() {
    if (count_expressions(batch()) > 1) return false;
    const Tree root = batch().outputs[0][0];
    return std::any_of(root->operands.begin(), root->operands.end(), [&](const Tree& operand) {
      return attempt([&](Batch& batch) { batch.outputs = {{operand}}; });
    });
  }

  // The nodes nearest the root come first, since they take the most with them.
  bool prune() {
    std::vector<Tree> nodes = nodes_of(batch().outputs);
    std::reverse(nodes.begin(), nodes.end());
    return std::any_of(nodes.begin(), nodes.end(), [&](const Tree& node) { return prune(node); });
  }

  bool prune(const Tree& node) {
    if (node->operands.empty() || std::count(needed_.begin(), needed_.end(), node) > 0)
      return false;
    const bool is_exact = node->op == nullptr || node->op->is_exact();
    if (is_exact && attempt([&](Batch& batch) { replace(batch, node, loaded(batch, node)); }))
      return true;
    for (const Tree& operand : node->operands) {
      if (operand->kind != node->kind) continue;
      if (attempt([&](Batch& batch) { replace(batch, node, operand); })) return true;
    }
    needed_.push_back(node);
    return false;
  }

  void keep_one_element() {
    const Failure::Place place = best_.failure.place;
    attempt([&](Batch& batch) {
      Call& call = batch.calls[0];
      for (const auto& [name, input] : inputs_of(batch)) {
        std::vector<Number>& values = call.values.at(name);
        if (input.role == Input::Role::data)
          values = {values[(place.i * call.n + place.j) % values.size()]};
      }
    });
    if (batch().has_rows) {
      attempt([](Batch& batch) {
        batch.has_rows = false;
        batch.calls[0].rows = 1;
      });
    }
    for (const int n : {1, 16, 17}) {
      if (n < batch().calls[0].n) attempt([&](Batch& batch) { batch.calls[0].n = n; });
    }
  }

  Finding best_;
  Target target_;
  std::vector<Tree> needed_;
  int builds_ = 0;
};

}  // namespace

Finding shrink(const Finding& finding, const Target& target) {
  return Shrinker(finding, target).run();
}

}  // namespace heddle::test::expressions
