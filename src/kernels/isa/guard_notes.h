// Looks over the bytes of a tile's activations, and notes how far their products can be summed in 16 bits.
#pragma once

#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// A run is a group of steps, or a pair of groups, whose products fit 16 bits when all are added.
constexpr int kGroupSteps = 4;
constexpr int kGroupsInVector = kLanes / kGroupSteps, kPairsInVector = kGroupsInVector / 2;

struct Group {
  Index offset;  // In a row of activations.
  uint16_t depth, steps;
  uint32_t first_sums;  // Where they are in the notes.
};
constexpr Index kGroupWords = sizeof(Group) / 4;

// A tile's notes are words in this order:
// - each row's term, whether any step is at risk of saturating, and whether there are enough runs to use them;
// - for signed activations, what the runs' first sums took from each row in all;
// - where the lists of long runs, of short runs and of other groups begin and end;
// - whether each step is at risk;
// - those lists;
// - for signed activations, the first sums of each vector's runs: [rows 0 to 3, rows 4 and 5][group][4].
constexpr int kAnyRisk = kTileRows, kHasRuns = kAnyRisk + 1, kTaken = kLanes, kLists = 2 * kLanes, kRisks = 3 * kLanes;
enum List { kLongRuns, kShortRuns, kOthers, kListCount };

// Of what follows the risks, for each vector of steps.
template <bool kSigned>
constexpr Index kWordsPerVector = (1 + 2 + 2) * kPairsInVector* kGroupWords + (kSigned ? 2 * kLanes : 0);

SLIPSTREAM_INLINE Index lists_at(const GemmCall& call) {
  return kRisks + round_up(call.segment_count * call.segment_steps + kLanes - 1, kLanes);
}
SLIPSTREAM_INLINE Index count_vectors(const GemmCall& call) {
  return call.segment_count * ceil_div(call.segment_steps, kLanes);
}

constexpr Index kMostVectorsInRuns = 1280 / kLanes;  // Notes are on the stack.

// Finding runs takes about as long as they save in 16 columns, or in 32 of signed activations, so it takes twice that.
template <bool kSigned>
SLIPSTREAM_INLINE bool seeks_runs(const GemmCall& call) {
  return call.segment_steps >= 4 * kGroupSteps && call.segment_count * call.segment_steps >= 8 * kGroupSteps &&
         call.columns >= (kSigned ? 64 : 32) && count_vectors(call) <= kMostVectorsInRuns;
}

template <bool kSigned>
SLIPSTREAM_INLINE Index count_notes(const GemmCall& call) {
  return lists_at(call) +
         (seeks_runs<kSigned>(call) ? round_up(count_vectors(call) * kWordsPerVector<kSigned>, kLanes) : 0);
}

// Of each group, two lanes of the first vector and then the same two of the second.
template <int kFirst, int kSecond>
struct InGroups {
  static constexpr int lane(int i) { return i / 4 * 4 + (i % 2 == 0 ? kFirst : kSecond) + (i % 4 < 2 ? 0 : kLanes); }
};

template <int kFirst, int kSecond, class V>
SLIPSTREAM_INLINE V pick_in_groups(V a, V b) {
  return as<V>(shuffle<InGroups<kFirst, kSecond>>(as<F32>(a), as<F32>(b)));
}

template <int kFirst>
struct EveryOtherGroup {
  static constexpr int lane(int i) { return (i / 4 * 2 + kFirst) * 4 + i % 4; }
};

SLIPSTREAM_INLINE I16 swap_groups(I16 x) { return as<I16>(shuffle<SwapLanes<kGroupSteps>>(as<I32>(x), as<I32>(x))); }

SLIPSTREAM_INLINE I32 add_neighbours(I32 a, I32 b) { return pick_in_groups<0, 2>(a, b) + pick_in_groups<1, 3>(a, b); }

// Adds up the groups of `four`, which have rows 0 to 3, and those of `two`, which have the next rows.
SLIPSTREAM_INLINE I32 join_rows(I32 four, I32 two) {
  const auto add_groups = [](I32 a, I32 b) SLIPSTREAM_INLINE_LAMBDA {
    return shuffle<EveryOtherGroup<0>>(a, b) + shuffle<EveryOtherGroup<1>>(a, b);
  };
  const I32 pairs = add_groups(four, two);
  return kPairsInVector == 1 ? pairs : add_groups(pairs, pairs);
}

// The sum of each row's lanes, in the first lanes.
SLIPSTREAM_INLINE I32 total_each(const I32 (&rows)[kTileRows]) {
  const I32 halves = add_neighbours(rows[4], rows[5]);
  return join_rows(add_neighbours(add_neighbours(rows[0], rows[1]), add_neighbours(rows[2], rows[3])),
                   add_neighbours(halves, halves));
}

// Two shorts for each row and group: the sums over the first pairs of the group's steps, and over the second ones.
struct GroupSums {
  I16 rows[2];  // Each has its rows for one group after another. The last two rows come twice.

  SLIPSTREAM_INLINE static GroupSums of(const I16 (&steps)[kTileRows]) {
    const auto halve = [](I16 a, I16 b) SLIPSTREAM_INLINE_LAMBDA {
      return add_saturating(pick_in_groups<0, 1>(a, b), pick_in_groups<2, 3>(a, b));
    };
    const auto join = [](I16 a, I16 b) SLIPSTREAM_INLINE_LAMBDA {
      return add_saturating(pick_in_groups<0, 2>(a, b), pick_in_groups<1, 3>(a, b));
    };
    const I16 last = halve(steps[4], steps[5]);
    return {{join(halve(steps[0], steps[1]), halve(steps[2], steps[3])), join(last, last)}};
  }

  SLIPSTREAM_INLINE GroupSums over_pairs() const {
    return {{add_saturating(rows[0], swap_groups(rows[0])), add_saturating(rows[1], swap_groups(rows[1]))}};
  }

  SLIPSTREAM_INLINE uint64_t saturated_bytes() const {
    return byte_signs(least(rows[0], rows[1]) == int16_t{INT16_MIN});
  }
};

// The lanes of a vector's groups, by a bit for each.
constexpr struct GroupLanes {
  alignas(kVectorBytes) int32_t of[1 << kGroupsInVector][kLanes];

  consteval GroupLanes() : of() {
    for (int bits = 0; bits < 1 << kGroupsInVector; ++bits) {
      for (int lane = 0; lane < kLanes; ++lane) of[bits][lane] = -(bits >> lane / kGroupSteps & 1);
    }
  }
} kGroupLanes;

// Unsigned activations are tried on the extreme weights. Signed ones meet weights of at most 255, so a pair is safe up
// to a sum of 128. One whose signs differ is always safe, and its sum is always within that.
//
// Those weights are stored 128 higher, which would halve the runs. So a run starts from -128 times the sum of its
// activations: then it may wrap around on its way, but ends as the product with the centred weights.
template <bool kSigned, int kRows, bool kWithTerms, bool kWithRuns>
class Lookout {
 public:
  SLIPSTREAM_INLINE Lookout(const GemmCall& call, int32_t* notes) : call_(call), notes_(notes) {
    if constexpr (kWithRuns) {
      const Index first = lists_at(call), words = count_vectors(call) * kPairsInVector * kGroupWords;
      for (int list = 0; list < kListCount; ++list) {
        ends_[list] = first + (list == 0 ? 0 : 2 * list - 1) * words;
        notes[kLists + 2 * list] = static_cast<int32_t>(ends_[list]);
      }
      first_sums_ = first + 5 * words;
    }
  }

  SLIPSTREAM_INLINE void look_over(const auto& activations) {
    const Index steps = call_.segment_steps;
    for (Index segment = 0; segment < call_.segment_count; ++segment) {
      const Index start = call_.segments[segment];
      const auto rows = offset_by(activations, start);
      for_each_vector(steps, [&](Index step, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
        look_at(rows, step, start + 4 * step, segment * steps + step, rest...);
      });
    }
    if constexpr (kWithTerms) store_raw(notes_, total_each(totals_) * call_.weight_zero);
    if constexpr (kSigned && kWithRuns) store_raw(notes_ + kTaken, join_rows(in_runs_[0], in_runs_[1]) * 128);
    notes_[kAnyRisk] = byte_signs(any_risk_) != 0;
    for (int list = 0; list < kListCount && kWithRuns; ++list)
      notes_[kLists + 2 * list + 1] = static_cast<int32_t>(ends_[list]);
    notes_[kHasRuns] = kWithRuns && 2 * kGroupSteps * (ends_[kOthers] - notes_[kLists + 2 * kOthers]) <=
                                        kGroupWords * call_.segment_count * steps;
  }

 private:
  // One vector of steps: at `step` of these rows, which is at `offset` of whole rows and at `depth` of the product.
  SLIPSTREAM_INLINE void look_at(const auto& rows, Index step, Index offset, Index depth, auto... rest) {
    const U8 ones = U8{} + 1, extremes = kSigned && !kWithRuns ? U8{} : load_raw<U8>(call_.extremes + 4 * depth);
    [[maybe_unused]] const Index count = sizeof...(rest) == 0 ? kLanes : (Index{0} + ... + rest);
    I16 pairs[kTileRows], lowest[kTileRows], worst = {};
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      const U8 bytes = as<U8>(load_ints(reinterpret_cast<const int32_t*>(rows[r]) + step, rest...));
      pairs[r] = kSigned ? add_byte_pairs(ones, bytes) : add_byte_pairs(bytes, ones);
      lowest[r] = add_byte_pairs(kSigned ? abs_of_signed(bytes) : bytes, extremes);
      const I16 size = kSigned ? abs(pairs[r]) : lowest[r];
      worst = r == 0 ? size : (kSigned ? greatest(worst, size) : least(worst, size));
      if constexpr (kWithTerms) totals_[r] = dot_pairs(totals_[r], pairs[r], I16{} + 1);
    }
    const I16 risk = kSigned ? worst > 128 : worst == int16_t{INT16_MIN};
    store_raw(notes_ + kRisks + depth, risk);
    any_risk_ |= risk;
    if constexpr (kWithRuns) {
      // Unsigned steps at risk have saturated the sums. A group that the segment ends in is no run either.
      const uint64_t barred = (kSigned ? byte_signs(risk) : 0) | (count < kLanes ? ~uint64_t{0} << 4 * count : 0);
      const GroupSums bounds = GroupSums::of(lowest);
      const uint64_t unfit = bounds.saturated_bytes() | barred;
      const uint64_t unfit_pairs = bounds.over_pairs().saturated_bytes() | barred;
      uint64_t fitting = 0, in_long = 0;
      SLIPSTREAM_UNROLL for (int i = 0; i < kGroupsInVector; ++i) {
        const Group group = {offset + 4 * kGroupSteps * i, static_cast<uint16_t>(depth + kGroupSteps * i),
                             static_cast<uint16_t>(least<Index>(count - kGroupSteps * i, kGroupSteps)),
                             static_cast<uint32_t>(first_sums_ + 4 * i)};
        const bool fits = static_cast<uint16_t>(unfit >> 16 * i) == 0;
        const bool is_long = static_cast<uint32_t>(unfit_pairs >> 32 * (i / 2)) == 0;
        if (i % 2 == 0) append(kLongRuns, group, is_long);
        append(kShortRuns, group, fits && !is_long);
        append(kOthers, group, !fits && count > kGroupSteps * i);
        fitting |= uint64_t{fits} << i;
        in_long |= uint64_t{is_long} << i;
      }
      if constexpr (kSigned) note_first_sums(GroupSums::of(pairs), fitting, in_long);
    }
  }

  // Without a branch, which could not be guessed.
  SLIPSTREAM_INLINE void append(List list, const Group& group, bool belongs) {
    int32_t* entry = notes_ + ends_[list];
    store_raw(entry, group.offset);
    store_raw(entry + 2, group.depth | uint64_t{group.steps} << 16 | uint64_t{group.first_sums} << 32);
    ends_[list] += kGroupWords * belongs;
  }

  SLIPSTREAM_INLINE void note_first_sums(const GroupSums& sums, uint64_t fitting, uint64_t in_long) {
    const I16 joins = load_raw<I16>(kGroupLanes.of[in_long]), counts = load_raw<I16>(kGroupLanes.of[fitting]) & 1;
    SLIPSTREAM_UNROLL for (int i = 0; i < 2; ++i, first_sums_ += kLanes) {
      const I16 own = sums.rows[i], whole = own + (swap_groups(own) & joins);
      store_raw(notes_ + first_sums_, as<U16>(-whole) << 7);
      in_runs_[i] = dot_pairs(in_runs_[i], own, counts);
    }
  }

  const GemmCall& call_;
  int32_t* const notes_;
  Index ends_[kListCount] = {}, first_sums_ = 0;
  I32 totals_[kTileRows] = {}, in_runs_[2] = {};
  I16 any_risk_ = {};
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
