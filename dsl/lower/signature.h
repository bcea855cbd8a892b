// A module's arguments, and what the host learns from them.
#pragma once

#include <heddle/argument.h>

#include <set>

#include "dsl/graph/size_facts.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/stages/stage_graph.h"

namespace heddle::lower {

using namespace ir;
using namespace stages;

/// Where a tensor lies in global memory.
struct Storage {
  std::string name;
  Type type;
  Shape shape;
  Layout layout;
  bool is_argument = false, is_written = false;

  /// The name that loads and stores use; also the host variable that holds its address.
  std::string buffer() const { return name + ".data"; }
  /// Host variables of an argument.
  Expr stride(int axis) const;
  Expr is_dense() const;
  Expr reach() const;
};

struct Signature {
  Signature(const std::vector<Specialization>& graphs, std::vector<Argument> arguments);

  /// The plan, all but its variants.
  rt::Plan start_plan(const Expr& workspace_bytes) const;

  std::vector<Argument> arguments;
  HostValues host;
  graph::SizeFacts size_facts;
  std::map<std::string, Storage> storage;  // by tensor id
  std::vector<Requirement> requirements;
  std::set<std::string> fault_messages;
  /// How kernels read each scalar that shapes nothing: from the device if it was given there.
  std::map<std::string, Expr> scalar_reads;
};

}  // namespace heddle::lower
