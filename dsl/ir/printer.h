// The IR as text for people, as docs/architecture.md describes it.
#pragma once

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// What to call some variables, where their own names would say little.
using Hints = std::map<std::string, std::string>;

/// Names are numbered in the order of their first use, so the same code gives the same text.
std::string text_of(const Stmt& s, const Hints& hints = {}, const std::string& indent = "");

}  // namespace heddle::ir
