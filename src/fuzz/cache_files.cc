// GpuAcc's tuning file and program cache.
#include <algorithm>

#include "backends/opencl/records.h"
#include "fuzz/targets.h"

namespace slipstream::fuzz {
namespace {

using opencl::RecordKind;
using opencl::Records;

constexpr size_t kChecksumBytes = 8;

void damage(std::string& file, Choices& c) {
  const auto place = static_cast<size_t>(c.pick(0, std::ssize(file)));
  const auto removed = static_cast<size_t>(c.one_of({0, 1, 4, 8, 100}));
  if (c.one_in(2)) {
    file.replace(place, removed, c.bytes(40));
  } else {
    const int32_t number = c.wild_integer();
    file.replace(place, sizeof number, reinterpret_cast<const char*>(&number), sizeof number);
  }
}

void forge_checksum(std::string& file) {
  file.resize(file.size() - std::min(file.size(), kChecksumBytes));
  const uint64_t sum = opencl::checksum(file);
  file.append(reinterpret_cast<const char*>(&sum), kChecksumBytes);
}

}  // namespace

bool fuzz_cache_files(Input input) {
  Choices c(input);
  const RecordKind kind = c.one_of({RecordKind::tuning, RecordKind::programs});
  const bool is_forged = c.one_in(2);
  Index faults = c.pick(0, 3);
  const std::string identity = c.bytes(12);
  Records written;
  for (Index count = c.pick(0, 4); count > 0; --count) {
    std::string key = c.bytes(6);
    written[std::move(key)] = c.bytes(20);
  }
  const std::string whole = opencl::serialize_records(kind, identity, written);
  std::string file = whole;
  for (; faults > 0; --faults) damage(file, c);
  if (is_forged) forge_checksum(file);

  const std::vector<char> exact(file.begin(), file.end());
  Records read;
  try {
    read = opencl::parse_records(kind, identity, {exact.data(), exact.size()});
  } catch (const Error& error) {
    verify(file != whole, "a whole file is refused: ", error.what());
    return false;
  }
  verify(read == written || is_forged, "damage went unnoticed");
  verify(opencl::serialize_records(kind, identity, read).size() == file.size(), "some bytes were not read");
  for (const auto& [key, value] : read) {
    const std::optional<opencl::Tuned> tuned = opencl::parse_tuned(value);
    verify(!tuned || opencl::serialize_tuned(*tuned) == value, "a tuned value changes when it is written again");
  }
  return true;
}

}  // namespace slipstream::fuzz
