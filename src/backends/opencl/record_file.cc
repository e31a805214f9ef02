#include "backends/opencl/record_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/files.h"
#include "base/scope_exit.h"

namespace slipstream::opencl {
namespace {

constexpr off_t kLargestRecordFile = off_t{1} << 30;

// Empty if there is no such file.
std::string read_regular_file(const std::string& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // A pipe must not make us wait.
  if (file < 0 && errno == ENOENT) return {};
  if (file < 0) fail(std::generic_category().message(errno));
  const ScopeExit closer([file] { close(file); });
  struct stat facts {};
  require(fstat(file, &facts) == 0 && S_ISREG(facts.st_mode), "it is not a regular file");
  require(facts.st_size <= kLargestRecordFile, "it is too large");
  std::string bytes(facts.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::read(file, bytes.data() + done, bytes.size() - done);
    require(count > 0 || (count < 0 && errno == EINTR), "it cannot be read");
    if (count > 0) done += count;
  }
  return bytes;
}

}  // namespace

RecordFile::RecordFile(RecordKind kind, std::string path, std::string identity, const Log& log)
    : kind_(kind), path_(std::move(path)), identity_(std::move(identity)), log_(log) {
  try {
    if (!path_.empty()) records_ = read();
  } catch (const std::exception& error) {
    log_(Severity::warning, "GpuAcc ignores the ", title(), ' ', printable(path_), ": ", error.what(), '.');
  }
}

// Arm NN wants its cache to exist before it is first saved, so an empty file is no damage.
Records RecordFile::read() const {
  const std::string bytes = read_regular_file(path_);
  return bytes.empty() ? Records{} : parse_records(kind_, identity_, bytes);
}

const std::string* RecordFile::find(const std::string& key) const {
  const auto found = records_.find(key);
  return found != records_.end() ? &found->second : nullptr;
}

void RecordFile::set(const std::string& key, std::string value) {
  records_[key] = std::move(value);
  is_changed_ = true;
}

void RecordFile::save() {
  if (!std::exchange(is_changed_, false) || path_.empty()) return;
  try {
    records_.merge(read());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): what cannot be used is replaced.
  }
  try {
    replace_file(path_, serialize_records(kind_, identity_, records_));
    log_(Severity::info, "GpuAcc wrote the ", title(), ' ', printable(path_), '.');
  } catch (const std::exception& error) {
    log_(Severity::warning, "GpuAcc did not save the ", title(), ". ", error.what());
  }
}

}  // namespace slipstream::opencl
