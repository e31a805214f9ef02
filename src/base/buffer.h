#pragma once

#include <cstddef>
#include <memory>

#include "base/index.h"

namespace slipstream {

constexpr Index kCacheLine = 64;

// Owned, uninitialised memory that starts on a cache line. Large buffers ask for huge pages, which fault in several
// times faster and spare the TLB.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index bytes);
  static Buffer zeroed(Index bytes);

  std::byte* data() const { return memory_.get(); }
  Index size() const { return memory_ ? memory_.get_deleter().bytes : 0; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  struct Release {
    Index bytes;
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, Release> memory_{nullptr, Release{0}};
};

}  // namespace slipstream
