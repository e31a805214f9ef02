// A layer makes lines of an image from lines of another. Layers in a row form a chain (chain.h), which passes a few
// lines at a time through all of them, in whatever format the next one computes best from.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/format.h"
#include "backends/cpu/tables.h"
#include "backends/cpu/tasks.h"
#include "kernels/gemm.h"
#include "runtime/step.h"

namespace slipstream::cpu {

// Part of a dense image, whose values are taken as rows of any one length.
struct ImagePatch {
  Range rows, columns;
  Index row_length;
};

struct Extent {
  Index height = 1, width = 1, channels = 1;

  Index pixels() const { return height * width; }
  ImagePatch lines(Range range) const { return {range, {0, width * channels}, width * channels}; }
  friend bool operator==(const Extent&, const Extent&) = default;
};

// How an image lies in memory. Steps are in bytes.
struct Plane {
  Format format;
  Index step = 0;
  Index line_step = 0;
};

struct Margins {
  Index top = 0, bottom = 0, left = 0, right = 0;

  friend bool operator==(const Margins&, const Margins&) = default;
};

// Whether float input is quantised as it arrives, and with how many scales.
enum class Dynamic { no, per_image, per_row };

// What a layer asks of its input.
struct Demand {
  Format format;
  Margins zeros = {};         // Pixels around the image that it reads, and that must stand for zero.
  bool overreads = false;     // It reads a few bytes past a pixel, and ignores them.
  bool keeps_lines = false;   // It finds each line by itself, so they can stay in a ring from band to band.
  bool pixels_apart = false;  // Dense pixels would compete for so few sets of the cache that a copy pays.
  bool joins_pixels = false;  // It reads neighbouring pixels as one run, so nothing may lie between them.
  Dynamic dynamic = Dynamic::no;
  bool asymmetric = false;
  bool by_length = false;  // Rows take the whole precision of shorts, not that of bytes.
};

// A row that was quantised by itself carries its scale after its values.
inline Index row_scale_offset(Index channels, Storage storage) { return round_up(channels * size_of(storage), 4); }

constexpr int kMostSides = 4;

struct LayerCall {
  const Frame& frame;
  std::byte* in;  // Pixel (0, 0), which need not be in memory.
  Index in_ring;  // If not 0, line y is at y modulo this.
  std::byte* out;
  Index image;
  Range lines;
  Index part, parts;  // Which share of those lines' work to do.
  std::byte* scratch;
  kernels::RowScale image_scale;  // For Dynamic::per_image.
  std::byte* const* sides;        // Pixel (0, 0) of each of Layer::sides, for these lines.
  kernels::Upcoming* upcoming;    // What it may fetch into the cache as it computes.
};

class Layer {
 public:
  virtual ~Layer() = default;

  // The lines that these lines of output are made from. They may lie outside the image.
  virtual Range input_lines(Range lines) const { return lines; }
  // Called once, when `input` and `output` have been set.
  virtual void prepare() {}
  virtual void run(const LayerCall& call) const = 0;
  // What that share of a call for all lines writes, if the layer can tell.
  virtual std::optional<ImagePatch> patch_of(Index /*part*/, Index /*parts*/) const { return std::nullopt; }

  std::string name;  // Empty for one that only converts.
  Extent in, out;
  Demand demand;
  std::vector<const Layer*> sides;  // Earlier layers whose float results it reads too, at its own pixels.
  // What it can write: any format and step, unless these say otherwise.
  bool needs_dense_output = false;
  bool needs_own_format = false;
  Format own_format;  // Of the tensor that it computes.

  // Threads that divide it take channels, not pixels. A layer that can do either follows the one before it, so that
  // each thread reads what it wrote itself.
  bool splits_channels = false;
  Index line_multiple = 1;  // Bands must begin at a multiple of this.
  Index band_lines = 1;     // Fewer lines at a time would waste work.
  Index cycles = 0;         // Per image, roughly.
  Index band_cycles = 0;    // Spent on every band, however few its lines.
  Index macs = 0;           // Per image.
  Arithmetic arithmetic = Arithmetic::f32;
  Index weight_bytes = 0;
  Index scratch_bytes = 0;
  kernels::Upcoming first_weights;  // For the layer before it to fetch.

  Tables tables;

  Plane input, output;

 protected:
  const std::byte* input_line(const LayerCall& call, Index y) const {
    return call.in + (call.in_ring > 0 ? y % call.in_ring : y) * input.line_step;
  }
};

using LayerPtr = std::unique_ptr<Layer>;

}  // namespace slipstream::cpu
