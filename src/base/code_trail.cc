#include "base/code_trail.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <functional>

// The linker gives this name to the header of the file that holds this code.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;  // NOLINT(bugprone-reserved-identifier)

namespace slipstream {

bool detail::trail_is_recorded = false;
const std::byte* detail::trail_slots[2][kTrailSlots] = {};

namespace {

// More would take longer to fetch than it saves, and push a model's data out of the cache.
constexpr Index kMostTrailBytes = 256 << 10, kMostFunctionBytes = 32 << 10;

// The index that unwinding searches, in the form that linkers write. Its entries follow it, in order.
struct UnwindIndex {
  struct Entry {
    int32_t function, frame;  // From the index.
  };
  static constexpr uint8_t kUsualForm[] = {1, 0x1B, 0x03, 0x3B};
  uint8_t form[4];
  int32_t frames;
  uint32_t count;
};

const UnwindIndex* find_unwind_index() {
  const auto* file = reinterpret_cast<const std::byte*>(&__ehdr_start);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(file + __ehdr_start.e_phoff);
  ElfW(Addr) file_address = 0;
  for (const ElfW(Phdr) & segment : std::span(segments, __ehdr_start.e_phnum)) {
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) file_address = segment.p_vaddr;
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    const auto* index = reinterpret_cast<const UnwindIndex*>(file + (segment.p_vaddr - file_address));
    return std::memcmp(index->form, UnwindIndex::kUsualForm, sizeof index->form) == 0 ? index : nullptr;
  }
  return nullptr;
}

// Empty if the index does not tell. The unwinder's own search may take a lock, which a fork can leave held.
ByteSpan function_at(const std::byte* code) {
  const UnwindIndex* index = find_unwind_index();
  if (index == nullptr) return {};
  const auto* base = reinterpret_cast<const std::byte*>(index);
  const std::span entries(reinterpret_cast<const UnwindIndex::Entry*>(index + 1), index->count);
  const auto next = std::partition_point(
      entries.begin(), entries.end(), [=](const UnwindIndex::Entry& entry) { return base + entry.function <= code; });
  if (next == entries.begin() || next == entries.end()) return {};
  return {base + next[-1].function, base + next->function};
}

}  // namespace

CodeTrail::Recording::Recording(CodeTrail& trail)
    : trail_(__atomic_exchange_n(&detail::trail_is_recorded, true, __ATOMIC_RELAXED) ? nullptr : &trail) {}

CodeTrail::Recording::~Recording() {
  if (trail_ == nullptr) return;
  for (auto& slots : detail::trail_slots) {
    for (const std::byte*& slot : slots) {
      const std::byte* code = __atomic_load_n(&slot, __ATOMIC_RELAXED);
      if (code == nullptr) continue;
      __atomic_store_n(&slot, nullptr, __ATOMIC_RELAXED);
      if (!trail_->covers(code)) trail_->add_function_at(code);
    }
  }
  __atomic_store_n(&detail::trail_is_recorded, false, __ATOMIC_RELAXED);
}

void CodeTrail::fetch() const { fetch_scattered(std::span(functions_).first(count_.load(std::memory_order_acquire))); }

Index CodeTrail::fetch_after_pause() {
  const std::timespec before = last_tick_;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &last_tick_);  // The exact clocks would show in the shortest inferences.
  if (last_tick_.tv_nsec == before.tv_nsec && last_tick_.tv_sec == before.tv_sec) return pauses_;
  fetch();
  return ++pauses_;
}

bool CodeTrail::covers(const void* code) const {
  const std::less<const void*> precedes;
  return std::any_of(functions_.begin(), functions_.begin() + count_.load(std::memory_order_acquire),
                     [=](ByteSpan function) {
                       return !precedes(code, function.data()) && precedes(code, function.data() + function.size());
                     });
}

void CodeTrail::add_function_at(const std::byte* code) {
  const int count = count_.load();
  const ByteSpan function = function_at(code);
  const Index bytes = std::ssize(function);
  if (bytes == 0 || bytes > kMostFunctionBytes || bytes_ + bytes > kMostTrailBytes || count == std::ssize(functions_))
    return;
  functions_[count] = function;
  bytes_ += bytes;
  count_.store(count + 1, std::memory_order_release);
}

}  // namespace slipstream
