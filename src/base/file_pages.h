#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include "base/index.h"

namespace slipstream {

// Takes pages of a memory-mapped model out of the process once their weights have been packed, so that the weights are
// not resident twice. Nothing is lost: the pages stay in the system's cache, and reading one maps it again.
class FilePages {
 public:
  // Does nothing unless the range lies in a shared, read-only mapping of a file. The mappings are looked up once,
  // so the range must have existed, as it is, since this object was made.
  void release(const void* data, Index bytes);
  // All from the first range to the last, with the small ones that were not worth a call of their own, and the model's
  // tables on either side, which the host has read by now.
  void release_rest() const;

 private:
  struct Span {
    uintptr_t begin, end;
  };
  struct Mapping {
    Span all;
    Span weights = {UINTPTR_MAX, 0};  // From the first released byte to the last.
  };
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };
  void read_mappings_past(uintptr_t address);

  std::unique_ptr<std::FILE, Close> listing_;
  uintptr_t listed_until_ = 0;
  Index packed_bytes_ = 0;
  std::vector<Mapping> mappings_;  // The shared, read-only ones.
};

}  // namespace slipstream
