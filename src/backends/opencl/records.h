// The format of the tuning file and of the program cache, as pure functions over bytes.
//
//   magic (8 bytes)  version  identity  count  (key  value)...  checksum (8 bytes)
//
// Numbers are little-endian and have 4 bytes. A string is its length and then its bytes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace slipstream::opencl {

enum class RecordKind { tuning, programs };

using Records = std::map<std::string, std::string>;

// `identity` names the device, the driver and the kernels' source for which the records hold.
std::string serialize_records(RecordKind kind, std::string_view identity, const Records& records);

// Throws an Error that says why the bytes are of no use: another kind, version or identity, or damage.
Records parse_records(RecordKind kind, std::string_view identity, std::string_view bytes);

// A value of the tuning file: the fastest variant of one launch, and how thoroughly it was sought.
struct Tuned {
  int level;
  std::string variant;
};

std::string serialize_tuned(const Tuned& tuned);
std::optional<Tuned> parse_tuned(std::string_view value);

// FNV-1a. It notices accidents, not forgery.
uint64_t checksum(std::string_view bytes);

}  // namespace slipstream::opencl
