#include "backends/opencl/records.h"

#include "base/error.h"

namespace slipstream::opencl {
namespace {

constexpr uint64_t kRecordsVersion = 1;
constexpr size_t kNumberBytes = 4, kChecksumBytes = 8;

std::string_view magic_of(RecordKind kind) { return kind == RecordKind::tuning ? "SLIPTUNE" : "SLIPPROG"; }

void append_number(std::string& out, uint64_t number, size_t bytes = kNumberBytes) {
  require(bytes == sizeof number || number >> (8 * bytes) == 0, "a record is too long");
  for (size_t i = 0; i < bytes; ++i) out += static_cast<char>(number >> (8 * i));
}

void append_string(std::string& out, std::string_view string) {
  append_number(out, string.size());
  out += string;
}

std::string_view take_bytes(std::string_view& rest, size_t count) {
  require(count <= rest.size(), "it is cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

uint64_t take_number(std::string_view& rest, size_t bytes = kNumberBytes) {
  const std::string_view digits = take_bytes(rest, bytes);
  uint64_t number = 0;
  for (size_t i = 0; i < bytes; ++i) number |= uint64_t{static_cast<uint8_t>(digits[i])} << (8 * i);
  return number;
}

std::string_view take_string(std::string_view& rest) { return take_bytes(rest, take_number(rest)); }

}  // namespace

uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

std::string serialize_records(RecordKind kind, std::string_view identity, const Records& records) {
  std::string out(magic_of(kind));
  append_number(out, kRecordsVersion);
  append_string(out, identity);
  append_number(out, records.size());
  for (const auto& [key, value] : records) {
    append_string(out, key);
    append_string(out, value);
  }
  append_number(out, checksum(out), kChecksumBytes);
  return out;
}

Records parse_records(RecordKind kind, std::string_view identity, std::string_view bytes) {
  require(bytes.starts_with(magic_of(kind)), "it is not a ",
          kind == RecordKind::tuning ? "tuning file" : "program cache", " of Slipstream's");
  std::string_view rest = bytes.substr(magic_of(kind).size());
  const uint64_t version = take_number(rest);
  require(version == kRecordsVersion, "it has format ", version, ", not ", kRecordsVersion);

  require(rest.size() >= kChecksumBytes, "it is cut short");
  const size_t checked = bytes.size() - kChecksumBytes;
  std::string_view tail = bytes.substr(checked);
  require(take_number(tail, kChecksumBytes) == checksum(bytes.substr(0, checked)), "it is damaged");
  rest.remove_suffix(kChecksumBytes);

  require(take_string(rest) == identity, "it was made for another device, driver or version of Slipstream");
  Records records;
  for (uint64_t left = take_number(rest); left > 0; --left) {
    const std::string_view key = take_string(rest);
    require(records.emplace(key, take_string(rest)).second, "it repeats a record");
  }
  require(rest.empty(), "it has bytes after its last record");
  return records;
}

std::string serialize_tuned(const Tuned& tuned) { return text(tuned.level, ' ', tuned.variant); }

std::optional<Tuned> parse_tuned(std::string_view value) {
  if (value.size() < 3 || value[0] < '1' || value[0] > '3' || value[1] != ' ') return std::nullopt;
  return Tuned{value[0] - '0', std::string(value.substr(2))};
}

}  // namespace slipstream::opencl
