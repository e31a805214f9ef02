#include "runtime/centred_layout.h"

#include <algorithm>
#include <numeric>

namespace slipstream {
namespace {

constexpr size_t kMostLanes = 32;

// Memory that blocks take turns in.
struct Lane {
  Index reach = 0;  // On either side of the middle.
  int last_step = -1;
  Index middle = 0;
};

Index reach_of(const Block& block) { return round_up(ceil_div(block.bytes, 2), kCacheLine); }

// The narrowest free lane that is wide enough, or else the widest free one.
Lane* choose_lane(std::vector<Lane>& lanes, const Block& block) {
  const auto misfit = [reach = reach_of(block)](const Lane& lane) {
    return std::pair(lane.reach < reach, std::abs(lane.reach - reach));
  };
  Lane* best = nullptr;
  for (Lane& lane : lanes) {
    if (lane.last_step < block.first_step && (best == nullptr || misfit(lane) < misfit(*best))) best = &lane;
  }
  return best;
}

}  // namespace

std::optional<Layout> lay_out_centred(std::span<const Block> blocks, Index most_bytes) {
  std::vector<size_t> order(blocks.size()), lane_of(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t index) { return blocks[index].bytes == 0; });
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return blocks[a].first_step < blocks[b].first_step; });

  std::vector<Lane> lanes;
  for (const size_t index : order) {
    Lane* lane = choose_lane(lanes, blocks[index]);
    if (lane == nullptr && lanes.size() == kMostLanes) return std::nullopt;
    if (lane == nullptr) lane = &lanes.emplace_back();
    *lane = {std::max(lane->reach, reach_of(blocks[index])), blocks[index].last_step};
    lane_of[index] = lane - lanes.data();
  }

  Layout layout{std::vector<Index>(blocks.size())};
  for (Lane& lane : lanes) {
    lane.middle = layout.bytes + lane.reach;
    layout.bytes = lane.middle + lane.reach;
    if (layout.bytes > most_bytes) return std::nullopt;
  }
  for (const size_t index : order) layout.offsets[index] = lanes[lane_of[index]].middle - reach_of(blocks[index]);
  return layout;
}

}  // namespace slipstream
