#include "runtime/plan_cache.h"

#include <algorithm>
#include <utility>

namespace slipstream {
namespace {

constexpr size_t kNodesKept = 8192;
constexpr size_t kFewestPlans = 8;
constexpr size_t kMostPlans = 1024;
constexpr Index kMostBytes = Index{4} << 20;  // Of keys and results, which for WHERE or UNIQUE are whole tensors.

Index bytes_of(const PlanCache::Entry& entry) { return std::ssize(entry.key) + entry.compiled.plan->constant_bytes(); }

}  // namespace

PlanCache::PlanCache(size_t nodes) : capacity_(std::clamp(kNodesKept / (nodes + 1), kFewestPlans, kMostPlans)) {}

Plan* PlanCache::find(std::string_view key) {
  if (entries_.empty() || entries_.front().key != key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
  }
  return entries_.front().compiled.plan.get();
}

Plan* PlanCache::insert(std::string key, Compiled compiled) {
  std::list<Entry> added;
  added.push_back({std::move(key), std::move(compiled)});
  by_key_.emplace(added.front().key, added.begin());
  entries_.splice(entries_.begin(), added);
  bytes_ += bytes_of(entries_.front());
  while (entries_.size() > capacity_ || (entries_.size() > kFewestPlans && bytes_ > kMostBytes)) {
    bytes_ -= bytes_of(entries_.back());
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
  return entries_.front().compiled.plan.get();
}

}  // namespace slipstream
