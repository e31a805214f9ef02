// A chain as chain.cc plans it and chain_run.cc runs it.
#pragma once

#include <vector>

#include "backends/cpu/conv/chain.h"

namespace slipstream::cpu {

// A layer, and the buffer that holds its input unless it is the first.
struct Link {
  LayerPtr layer;
  std::vector<int> sides = {};  // The links whose buffers hold the layer's sides.
  bool keeps_lines = false;     // The buffer is a ring. Otherwise each band fills it anew from its start.
  Index lines = 0;              // That the buffer has room for.
  Index offset = 0;
  std::shared_ptr<const NextWeights> next_weights = {};  // Null if the layer has none of its own.
  // When the chain runs layer by layer:
  Index parts = 1;
  Index origin = 0;      // Of the buffer's pixel (0, 0).
  Range all_lines = {};  // That the layer makes, with the zeros that the next one asks for.
};

// How far one thread has come, so that it can go on into its next task without computing any line twice.
struct Progress {
  Index image;
  Index next_line;
  Index buffered_until[kMostLayers];
  Range fresh[kMostLayers];  // In the current band.
};

struct ImageBounds;

struct Chain {
  std::vector<Link> links;
  const kernels::ConvertKernels* convert;
  Index batch;
  Index out_offset;
  Index line_multiple = 1;
  Index band = 0;
  Index tasks = 1;
  bool resumes = false;  // There are several tasks for each thread.
  bool divides_layers = false;
  Index bounds_parts = 0;                                // For finding the range of a dynamically quantised image.
  Index bounds_offset = 0;                               // In the shared scratch, after one scale per image.
  Index scratch_offset = 0;                              // Of the layers' own scratch, in a thread's.
  std::shared_ptr<const ImageBounds> input_bounds = {};  // Null unless the chain that writes the input finds them.
  std::shared_ptr<ImageBounds> output_bounds = {};       // Null unless a later chain wants them.

  const Layer& first() const { return *links.front().layer; }
  const Layer& last() const { return *links.back().layer; }
};

// Sets the lines that each layer has to make for a band of the last one's, beyond those that its reader's buffer
// already holds, and advances `buffered_until` past them.
void find_fresh_lines(const Chain& chain, Range band, Index* buffered_until, Range* fresh);

void run_chain(const Chain& chain, const Frame& frame);

}  // namespace slipstream::cpu
