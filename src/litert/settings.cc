#include "litert/settings.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "runtime/option_list.h"

namespace slipstream::litert {
namespace {

// The places of fields in their tables' vtables.
constexpr int kCpuSettings = 16, kCachingSettings = 32, kArmNnSettings = 34;
constexpr int kThreadCount = 4;
constexpr int kCacheDirectory = 4, kModelToken = 6;
constexpr int kBackends = 4, kFastMath = 6, kAdditionalParameters = 8;

// A FlatBuffers table, or an absent one, all of whose fields are absent.
class Table {
 public:
  explicit Table(const void* start) : start_(static_cast<const char*>(start)) {}

  template <class T>
  T scalar(int field, T absent) const {
    const char* place = find(field);
    return place != nullptr ? read<T>(place) : absent;
  }

  Table table(int field) const { return Table(follow(field)); }

  std::string_view string(int field) const {
    const char* length = follow(field);
    return length != nullptr ? std::string_view(length + sizeof(uint32_t), read<uint32_t>(length)) : "";
  }

 private:
  template <class T>
  static T read(const char* place) {
    T value;
    std::memcpy(&value, place, sizeof value);
    return value;
  }

  const char* find(int field) const {
    if (start_ == nullptr) return nullptr;
    const char* vtable = start_ - read<int32_t>(start_);
    const uint16_t offset = field < read<uint16_t>(vtable) ? read<uint16_t>(vtable + field) : 0;
    return offset != 0 ? start_ + offset : nullptr;
  }

  const char* follow(int field) const {
    const char* place = find(field);
    return place != nullptr ? place + read<uint32_t>(place) : nullptr;
  }

  const char* start_;
};

}  // namespace

void apply_settings(Options& options, const void* settings) {
  const Table root(settings);
  const int threads = root.table(kCpuSettings).scalar<int32_t>(kThreadCount, -1);
  if (threads >= 0) options.threads = std::clamp(threads, 1, kMaxThreads);

  const Table caching = root.table(kCachingSettings);
  if (!caching.string(kCacheDirectory).empty()) {
    set_option(options, "cached-network-filepath",
               text(caching.string(kCacheDirectory), "/slipstream-", caching.string(kModelToken), ".cache"));
  }

  const Table arm_nn = root.table(kArmNnSettings);
  if (!trimmed(arm_nn.string(kBackends)).empty()) set_option(options, "backends", arm_nn.string(kBackends));
  if (arm_nn.scalar<uint8_t>(kFastMath, 0) != 0) set_option(options, "enable-fast-math", "true");
  set_options(options, arm_nn.string(kAdditionalParameters));
}

}  // namespace slipstream::litert
