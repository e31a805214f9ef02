#include "runtime/weight_cache.h"

#include <algorithm>

namespace slipstream {

std::shared_ptr<const void> WeightCache::find_or_make(const ConstantPtr& constant, const std::string& layout,
                                                      const std::function<std::shared_ptr<const void>()>& make) {
  // A new constant can have the address of a dead one, which the expired pointer gives away.
  const auto found = entries_.find({constant.get(), layout});
  if (found != entries_.end() && !found->second.constant.expired()) return found->second.packed;

  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.constant.expired(); });
    next_sweep_ = 2 * entries_.size() + 64;
  }
  std::shared_ptr<const void> packed = make();
  entries_[{constant.get(), layout}] = {constant, packed};
  ++packings_;
  return packed;
}

std::shared_ptr<std::byte> WeightCache::allocate(Index bytes) {
  bytes = round_up(bytes, kCacheLine);
  if (!block_ || block_used_ + bytes > block_->size()) {
    block_ = std::make_shared<Buffer>(std::max(bytes, expected_));
    block_used_ = 0;
  }
  std::byte* start = block_->data() + block_used_;
  block_used_ += bytes;
  expected_ = std::max<Index>(0, expected_ - bytes);
  return {block_, start};
}

}  // namespace slipstream
