#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/buffer.h"
#include "graph/constant.h"

namespace slipstream {

// An interpreter's packed weights: each constant is packed once per layout, whatever shapes and signatures use it.
// An entry is dropped some time after its constant has died.
class WeightCache {
 public:
  // `layout` must say everything beside the constant's values that the result depends on, its type included.
  template <class Packed>
  std::shared_ptr<const Packed> get(const ConstantPtr& constant, const std::string& layout,
                                    const std::function<Packed()>& pack) {
    return std::static_pointer_cast<const Packed>(
        find_or_make(constant, layout, [&] { return std::make_shared<const Packed>(pack()); }));
  }

  // Uninitialised memory for packed weights, on a cache line. Requests are carved from shared blocks, so that a
  // model's weights lie in the order in which they are read, on huge pages.
  std::shared_ptr<std::byte> allocate(Index bytes);

  // Says how many bytes the next requests will come to, roughly, so that one block can hold them.
  void expect(Index bytes) { expected_ = bytes; }

  Index packings() const { return packings_; }

 private:
  struct Entry {
    std::weak_ptr<const Constant> constant;
    std::shared_ptr<const void> packed;
  };

  std::shared_ptr<const void> find_or_make(const ConstantPtr& constant, const std::string& layout,
                                           const std::function<std::shared_ptr<const void>()>& make);

  std::map<std::pair<const Constant*, std::string>, Entry> entries_;
  size_t next_sweep_ = 64;
  Index packings_ = 0;
  std::shared_ptr<Buffer> block_;
  Index block_used_ = 0;
  Index expected_ = 0;
};

}  // namespace slipstream
