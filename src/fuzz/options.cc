// Option strings, and LiteRT's TFLiteSettings. No delegate is made from them, since it would open the paths they name.
#include "runtime/options.h"

#include <algorithm>
#include <cstring>

#include "fuzz/targets.h"
#include "litert/settings.h"
#include "runtime/json.h"
#include "runtime/option_list.h"

namespace slipstream::fuzz {
namespace {

// Bytes that UTF-8 lacks stand, with the byte after them, for a word of the help text: each key and value is among
// those.
std::string with_words(std::string_view raw) {
  static const std::string help = options_help();
  static const std::vector<std::string_view> words = split_trimmed(help, " |`,;\n");
  std::string expanded;
  for (size_t i = 0; i < raw.size(); ++i) {
    const int page = static_cast<uint8_t>(raw[i]) - 0xF8;
    if (page >= 0 && i + 1 < raw.size()) {
      expanded += words[(page * 256 + static_cast<uint8_t>(raw[++i])) % words.size()];
    } else {
      expanded += raw[i];
    }
  }
  return expanded;
}

// What came of setting options: some of their values, or the error.
struct Parsed {
  std::vector<std::string> backends;
  std::optional<int> threads;
  std::string error;

  friend bool operator==(const Parsed&, const Parsed&) = default;
};

template <class Set>
Parsed parsed(const Set& set) {
  Options options;
  try {
    set(options);
  } catch (const Error& error) {
    const std::string message = error.what();
    verify(!message.empty() && printable(message) == message, "a message holds control characters");
    return {{}, {}, message};
  }
  const int threads = options.threads.value_or(0);
  verify(threads >= 0 && threads <= kMaxThreads, threads, " threads were accepted");
  return {options.backends, options.threads, {}};
}

// Writes a FlatBuffer from the root down, each table directly after its vtable.
class SettingsWriter {
 public:
  explicit SettingsWriter(Choices& choices) : choices_(choices) {}

  // Gives where each field lies, by its place in the vtable, or 0 if it is absent. An older writer knows fewer fields.
  std::vector<size_t> table(size_t referrer, int fields) {
    const int known = choices_.one_in(4) ? choices_.small(0, fields + 3) : fields;
    std::vector<uint16_t> offsets(known);
    uint16_t size = 4;
    for (uint16_t& offset : offsets) offset = choices_.one_in(4) ? 0 : std::exchange(size, size + 4);
    const size_t vtable = append(static_cast<uint16_t>(4 + 2 * known));
    append(size);
    for (const uint16_t offset : offsets) append(offset);
    const size_t start = append(static_cast<int32_t>(bytes.size() - vtable));
    bytes.resize(start + size);
    put(referrer, static_cast<uint32_t>(start - referrer));
    std::vector<size_t> places(4 + 2 * (fields + 3));
    for (int field = 0; field < known; ++field)
      places[4 + 2 * field] = offsets[field] == 0 ? 0 : start + offsets[field];
    return places;
  }

  std::vector<size_t> table_at(size_t place, int fields) {
    return place != 0 ? table(place, fields) : std::vector<size_t>(4 + 2 * fields);
  }

  std::string string_at(size_t place) {
    if (place == 0) return "";
    std::string value = with_words(choices_.bytes(60));
    put(place, static_cast<uint32_t>(append(static_cast<uint32_t>(value.size())) - place));
    bytes.insert(bytes.end(), value.begin(), value.end());
    return value;
  }

  int32_t integer_at(size_t place, int32_t absent) {
    const int32_t value = place != 0 ? choices_.wild_integer() : absent;
    if (place != 0) put(place, value);
    return value;
  }

  std::vector<char> bytes = std::vector<char>(4);

 private:
  template <class T>
  void put(size_t place, T value) {
    std::memcpy(&bytes[place], &value, sizeof value);
  }

  template <class T>
  size_t append(T value) {
    bytes.resize(bytes.size() + sizeof value);
    put(bytes.size() - sizeof value, value);
    return bytes.size() - sizeof value;
  }

  Choices& choices_;
};

}  // namespace

bool fuzz_options(Input input) {
  const std::string list = with_words({reinterpret_cast<const char*>(input.data()), input.size()});
  const size_t equals = std::min(list.find('='), list.size());
  const std::string_view key(list.data(), equals),
      value = std::string_view(list).substr(std::min(equals + 1, list.size()));
  const Parsed pair = parsed([&](Options& options) { set_option(options, key, value); });
  // JSON cannot carry every byte.
  if (std::all_of(list.begin(), list.end(), [](char letter) { return static_cast<uint8_t>(letter) < 0x80; })) {
    const std::string json = text('{', json_string(key), ':', json_string(value), '}');
    verify(parsed([&](Options& options) { set_options(options, json); }) == pair, "JSON means something else: ", json);
  }
  return parsed([&](Options& options) { set_options(options, list); }).error.empty();
}

// The interface passes no size, so only well-formed buffers can be tried.
bool fuzz_settings(Input input) {
  Choices choices(input);
  SettingsWriter writer(choices);
  const std::vector<size_t> root = writer.table(0, 16);
  const int32_t threads = writer.integer_at(writer.table_at(root[16], 1)[4], -1);
  const std::vector<size_t> caching = writer.table_at(root[32], 2), arm_nn = writer.table_at(root[34], 3);
  writer.string_at(caching[4]);
  writer.string_at(caching[6]);
  const std::string backends = writer.string_at(arm_nn[4]);
  writer.integer_at(arm_nn[6], 0);
  const std::string parameters = writer.string_at(arm_nn[8]);

  const std::vector<char> exact = writer.bytes;  // With no spare capacity behind it.
  uint32_t root_offset = 0;
  std::memcpy(&root_offset, exact.data(), sizeof root_offset);
  const Parsed actual = parsed([&](Options& options) { litert::apply_settings(options, exact.data() + root_offset); });
  const Parsed expected = parsed([&](Options& options) {
    if (threads >= 0) options.threads = std::clamp(threads, 1, kMaxThreads);
    if (!trimmed(backends).empty()) set_option(options, "backends", backends);
    set_options(options, parameters);
  });
  verify(actual == expected, "settings mean something else than options: '", actual.error, "', '", expected.error, "'");
  return actual.error.empty();
}

}  // namespace slipstream::fuzz
