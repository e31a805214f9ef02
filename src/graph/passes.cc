#include "graph/passes.h"

namespace slipstream {

void simplify(Graph& graph) {
  using namespace passes;
  join_groups(graph);
  lower_splits_and_packs(graph);
  align_conditions(graph);
  delay_broadcasts(graph);
  remove_identities(graph);
  fuse_upsampling(graph);
  merge_movement(graph);
  fuse_patch_merging(graph);
  move_integers(graph);
  fuse_dilation(graph);
  fuse_means(graph);
  fuse_normalization(graph);
  fuse_softmax(graph);
  fuse_gelu(graph);
  fuse_prelu(graph);
  fuse_attention(graph);
  defer_rearrangements(graph);
  // Channels are now the last axis in more places.
  fuse_normalization(graph);
  fuse_softmax(graph);
  if (fuse_attention(graph)) defer_rearrangements(graph);  // Its weights may have been transposed until now.
  merge_movement(graph);
  if (compose_transposes(graph)) {
    defer_rearrangements(graph);
    merge_movement(graph);
    compose_transposes(graph);
  }
  fold_padding(graph);
  fold_clamps(graph);
  delay_upsampling(graph);
  hasten_max_pools(graph);
  reorder_averages(graph);
}

}  // namespace slipstream
