#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

#include "runtime/compile.h"

namespace slipstream {

// One stage's plans, by what they were made for. It forgets those that were used least recently.
class PlanCache {
 public:
  struct Entry {
    std::string key;
    Compiled compiled;
  };

  // Small stages keep more plans, since a loop may give them a new value at each turn.
  explicit PlanCache(size_t nodes);

  // Both make the plan the most recent one. `find` gives null if it is not there.
  Plan* find(std::string_view key);
  Plan* insert(std::string key, Compiled compiled);

  const std::list<Entry>& entries() const { return entries_; }  // The most recent first.

 private:
  size_t capacity_;
  Index bytes_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

}  // namespace slipstream
