// Float products that leave out the activations that are zero, as about half are after a rectifier.
//
// Rows have their zeros in different places, so a tile is one row, and every product loads its weights. That keeps up
// with the multipliers while the weights are in the first-level cache: a block of them is copied there, and all rows
// pass it. Products are added in the same order as in the dense kernels, so finite weights give the same sums.
#include "kernels/isa/gemm_skipping.h"

#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// A row of sums is about kUsualVectors wide, and an even number of them.
constexpr int kUsualVectors = 8, kMostVectors = 12, kLeastVectors = 4;
constexpr Index kMostBlockRows = 128;

// Each segment is cut into blocks of about equal depth.
struct Blocks {
  Index per_segment, steps;

  SLIPSTREAM_INLINE explicit Blocks(Index segment_steps)
      : per_segment(ceil_div(segment_steps, kMostBlockSteps)),
        steps(round_up(ceil_div(segment_steps, per_segment), kLanes)) {}
};

struct RowAddresses {
  std::byte *activations, *out, *residual;
};

// A scratch starts with this, and goes on with a bit for each activation that is not zero: [block][row].
struct Workspace {
  F32 weights[kMostBlockSteps * kMostVectors];
  F32 sums[kMostBlockRows * kMostVectors];
  RowAddresses rows[kMostBlockRows];
};

// Some columns at some depth.
struct Block {
  Index column, vectors;
  Index segment, first_step, steps;
};

// Where a block's packed weights are, two vectors at a time.
template <class Weights>
struct PackedPairs {
  const std::byte* first[kMostVectors / 2];
  Index step[kMostVectors / 2];
  int count;

  SLIPSTREAM_INLINE PackedPairs(const GemmCall& call, const Block& block) : count(static_cast<int>(block.vectors / 2)) {
    for (int pair = 0; pair < count; ++pair) {
      const Index column = block.column + 2 * pair * kLanes, panel = column - column % kPanelColumns;
      step[pair] = least<Index>(ceil_div(call.columns - panel, kLanes), kPanelVectors) * Weights::kBytes;
      first[pair] = call.weights + panel * call.column_bytes + (column - panel) / kLanes * Weights::kBytes +
                    (block.segment * call.segment_steps + block.first_step) * step[pair];
    }
  }
};

template <class Weights>
SLIPSTREAM_INLINE void copy_weights(const GemmCall& call, const Block& block, F32* to) {
  const PackedPairs<Weights> pairs(call, block);
  for (int pair = 0; pair < pairs.count; ++pair) {
    // A last vector that has no partner is taken twice.
    const Index second = block.column + (2 * pair + 1) * kLanes < call.columns ? Weights::kBytes : 0;
    const std::byte* from = pairs.first[pair];
    F32* these = to + 2 * pair;
    for (Index k = 0; k < block.steps; ++k, from += pairs.step[pair], these += block.vectors) {
      these[0] = Weights::load_step(from, I16{});
      these[1] = Weights::load_step(from + second, I16{});
    }
  }
}

// The memory of the next block's weights, as one range for each panel.
struct NextWeights {
  const std::byte* first[kMostVectors / 2];
  int count = 0;
  Index bytes = 0;
};

template <int kVectors>
[[gnu::noinline]] void pass_rows(const GemmCall& call, const Block& block, Workspace& space, Index rows,
                                 const uint64_t* nonzeros, const NextWeights& next) {
  leave_trail();
  const bool is_first = block.segment == 0 && block.first_step == 0;
  const bool is_last = block.segment + 1 == call.segment_count && block.first_step + block.steps == call.segment_steps;
  const Index offset = call.segments[block.segment] + 4 * block.first_step;
  const Index fetch_step = round_up(ceil_div(next.bytes, rows), 64);
  F32 initial[kVectors] = {};
  const Index started = is_first && call.initial != nullptr ? ceil_div(call.columns - block.column, kLanes) : 0;
  for (int v = 0; v < least<Index>(started, kVectors); ++v)
    initial[v] = load(static_cast<const float*>(call.initial) + block.column + v * kLanes);

  for (Index row = 0, fetched = 0; row < rows; ++row) {
    for (const Index end = least(fetched + fetch_step, next.bytes); fetched < end; fetched += 64) {
      for (int i = 0; i < next.count; ++i) __builtin_prefetch(next.first[i] + fetched, 0, 2);
    }
    const std::byte* ahead = space.rows[least(row + 2, rows - 1)].activations + offset;
    SLIPSTREAM_UNROLL for (int i = 0; i < 4 * kMostBlockSteps; i += 64) __builtin_prefetch(ahead + i);

    F32* const kept = space.sums + row * kVectors;
    const F32* const start = is_first ? initial : kept;
    F32 sums[1][kVectors];
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] = start[v];
    const auto* activations = reinterpret_cast<const float*>(space.rows[row].activations + offset);
    asm("" : "+r"(activations));  // Or the offset would be added at every step.
    for (uint64_t left = nonzeros[row]; left != 0; left &= left - 1) {
      const auto k = static_cast<unsigned>(__builtin_ctzll(left));
      const F32 activation = load_splat(activations + k);
      const F32* weights = space.weights + size_t{k} * kVectors;
      asm("" : "+r"(weights));  // An indexed operand costs Intel's cores a second slot.
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] = fma(activation, weights[v], sums[0][v]);
    }
    if (is_last) {
      const RowAddresses& to = space.rows[row];
      finish_row(sums, call.epilogue, {{to.out, 0}, {to.residual, 0}}, block.column, call.columns);
    } else {
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) kept[v] = sums[0][v];
    }
  }
}

// Goes through the depth for some columns, and then on to the next ones.
class BlockCursor {
 public:
  SLIPSTREAM_INLINE explicit BlockCursor(const GemmCall& call)
      : call_(call), blocks_(call.segment_steps), groups_left_(count_groups(call)) {
    start_group();
  }

  SLIPSTREAM_INLINE static Index count_groups(const GemmCall& call) {
    return greatest<Index>(1, (round_up(ceil_div(call.columns, kLanes), 2) + 3) / kUsualVectors);
  }

  SLIPSTREAM_INLINE bool is_done() const { return groups_left_ == 0; }
  SLIPSTREAM_INLINE const Block& block() const { return block_; }

  SLIPSTREAM_INLINE void advance() {
    block_.first_step += block_.steps;
    if (block_.first_step == call_.segment_steps) {
      block_.first_step = 0;
      if (++block_.segment == call_.segment_count) {
        block_.column += block_.vectors * kLanes;
        if (--groups_left_ > 0) start_group();
      }
    }
    block_.steps = least(blocks_.steps, call_.segment_steps - block_.first_step);
  }

 private:
  SLIPSTREAM_INLINE void start_group() {
    const Index pairs = ceil_div(call_.columns - block_.column, 2 * kLanes);
    block_ = {block_.column, 2 * ceil_div(pairs, groups_left_), 0, 0, least(blocks_.steps, call_.segment_steps)};
  }

  const GemmCall& call_;
  Blocks blocks_;
  Index groups_left_;
  Block block_ = {};
};

template <class Weights>
SLIPSTREAM_INLINE NextWeights weights_of(const GemmCall& call, const Block& block) {
  const PackedPairs<Weights> pairs(call, block);
  NextWeights next;
  next.bytes = block.steps * pairs.step[0];
  for (int pair = 0; pair < pairs.count; pair += kPanelVectors / 2) next.first[next.count++] = pairs.first[pair];
  return next;
}

template <class Weights>
void multiply_some_rows(const GemmCall& call, Workspace& space, Index rows) {
  leave_trail();
  auto* const nonzeros = reinterpret_cast<uint64_t*>(&space + 1);
  const Blocks blocks(call.segment_steps);
  for (Index row = 0; row < rows; ++row) {
    uint64_t* these = nonzeros + row;
    for (Index segment = 0; segment < call.segment_count; ++segment) {
      const std::byte* activations = space.rows[row].activations + call.segments[segment];
      for (Index step = 0; step < call.segment_steps; step += blocks.steps, these += rows)
        *these = find_nonzeros(activations + 4 * step, least(blocks.steps, call.segment_steps - step));
    }
  }

  const uint64_t* these = nullptr;
  for (BlockCursor cursor(call); !cursor.is_done(); these += rows) {
    const Block block = cursor.block();
    cursor.advance();
    if (block.segment == 0 && block.first_step == 0) these = nonzeros;
    copy_weights<Weights>(call, block, space.weights);
    const NextWeights next = cursor.is_done() ? NextWeights{} : weights_of<Weights>(call, cursor.block());
    constexpr decltype(&pass_rows<4>) kPasses[] = {pass_rows<4>, pass_rows<6>, pass_rows<8>, pass_rows<10>,
                                                   pass_rows<12>};
    kPasses[(block.vectors - kLeastVectors) / 2](call, block, space, rows, these, next);
  }
}

// The share of activations that are not zero, from pieces all over the rows and the depth.
SLIPSTREAM_INLINE float sample_density(const GemmCall& call) {
  constexpr Index kSamples = 16;
  const Index count = least(call.segment_steps, kMostBlockSteps);
  Index found = 0;
  RowCursor cursor(call);
  for (Index sample = 0; sample < kSamples; ++sample) {
    cursor.skip((2 * sample + 1) * call.rows / (2 * kSamples) - (call.rows - cursor.left()));
    const Index step = sample * 7 % kSamples * (call.segment_steps - count) / (kSamples - 1);
    const std::byte* row = cursor.spaced(nullptr).activations.first;
    found += __builtin_popcountll(find_nonzeros(row + call.segments[sample % call.segment_count] + 4 * step, count));
  }
  return static_cast<float>(found) / static_cast<float>(kSamples * count);
}

// The density at which both ways take as long, from the cycles of one row and block.
SLIPSTREAM_INLINE float break_even(const GemmCall& call, bool halves_vectors) {
  const Index vectors = ceil_div(call.columns, kLanes), groups = BlockCursor::count_groups(call);
  if (vectors < kLeastVectors) return 0;
  const float pace = kLanes == 16 && halves_vectors ? 2 : 1;  // Against a core that starts two products in each cycle.
  const auto width = pace * static_cast<float>(round_up(vectors, 2)) / static_cast<float>(groups);
  const auto steps =
      static_cast<float>(call.segment_steps) / static_cast<float>(Blocks(call.segment_steps).per_segment);
  const float dense = pace * 0.54F * steps * static_cast<float>(vectors) / static_cast<float>(groups);
  const float copying = 2 * steps * width / static_cast<float>(least(call.rows, kMostBlockRows));
  const float overhead = 45 + 2 * width + copying + 0.2F * steps / static_cast<float>(groups);
  // Caches keep up less well with the widest vectors at full pace.
  return (dense - overhead) / (steps * greatest(4.2F, (kLanes < 16 || halves_vectors ? 0.6F : 0.75F) * width));
}

template <class Weights>
bool multiply_skipping(const GemmCall& call, std::byte* scratch, bool halves_vectors) {
  if (call.rows == 1 && call.first_x == 0 && call.segment_count == 1) return multiply_one_row<Weights>(call, scratch);
  // A core that is shared with another thread has less time for the extra loads, so a small gain is no gain.
  const float limit = 0.9F * break_even(call, halves_vectors);
  if (limit < 0.1F || sample_density(call) > limit) return false;

  auto& space = *reinterpret_cast<Workspace*>(scratch);
  RowCursor cursor(call);
  for (Index parts = ceil_div(call.rows, kMostBlockRows); parts > 0; --parts) {
    const Index rows = ceil_div(cursor.left(), parts);
    for (Index row = 0; row < rows; ++row, cursor.skip(1)) {
      const SpacedRows one = cursor.spaced(nullptr);
      space.rows[row] = {one.activations.first, one.out.first, one.residual.first};
    }
    multiply_some_rows<Weights>(call, space, rows);
  }
  return true;
}

Index scratch_bytes(Index rows, Index segment_count, Index segment_steps) {
  if (rows == 1 && segment_count == 1) return one_row_scratch_bytes(segment_steps);
  return Index{sizeof(Workspace)} + 8 * kMostBlockRows * segment_count * Blocks(segment_steps).per_segment;
}

}  // namespace

extern constexpr SkippingKernels skipping_kernels = {
    .multiply = {{WeightKind::f32, multiply_skipping<FloatWeights>}, {WeightKind::f16, multiply_skipping<HalfWeights>}},
    .scratch_bytes = scratch_bytes,
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
