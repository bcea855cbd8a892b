#pragma once

#include <heddle/segments.h>

namespace heddle {

/// Keyed, with up to two i32 words to carry.
struct KeyedWords {
  Expr condition, key;
  Values words;
};

struct CarryingGrouping {
  Grouping grouping;
  std::vector<Tensor> words;  // for each position; the first is `grouping.order`
};

/// group_by for those. `also_read` stays in the graph, as if the entries read it.
CarryingGrouping group_carrying(const std::string& name, const Expr& entries, const Expr& key_count,
                                const std::function<KeyedWords(const Expr& entry)>& keyed,
                                const std::vector<Tensor>& also_read = {});

/// The key of an entry as an i32, or -1 if it is dropped.
Expr key_or_dropped(const Expr& condition, const Expr& key, const Expr& key_count);

/// Whether group g of a Grouping has key g.
Expr has_group_for_each_key(const Expr& entries, const Expr& key_count);

}  // namespace heddle
