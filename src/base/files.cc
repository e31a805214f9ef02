#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/error.h"

namespace slipstream {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, int cause) {
  fail("Cannot write ", path, ": ", std::generic_category().message(cause), '.');
}

// These two give zero, or the cause of their failure.
int write_all(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return written < 0 ? errno : ENOSPC;
    contents.remove_prefix(written);
  }
  return 0;
}

// Leaves nothing behind if it fails. Some file systems admit to being full only when they are made to store the data.
int create_whole(const std::string& path, std::string_view contents, bool must_be_stored) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  int cause = write_all(file, contents);
  if (cause == 0 && must_be_stored && fdatasync(file) != 0 && errno != EINVAL) cause = errno;
  if (close(file) != 0 && cause == 0 && errno != EINTR) cause = errno;
  if (cause != 0) unlink(path.c_str());
  return cause;
}

}  // namespace

void replace_file(const std::string& path, std::string_view contents) {
  char resolved[PATH_MAX];
  const std::string target = realpath(path.c_str(), resolved) != nullptr ? resolved : path;
  struct stat older = {};
  const bool exists = stat(target.c_str(), &older) == 0;
  require(!exists || S_ISREG(older.st_mode), "Cannot write ", path, ": it is not a regular file.");
  for (int attempt = 0;; ++attempt) {
    const std::string draft = text(target, '.', getpid(), '-', attempt, ".part");
    const int cause = create_whole(draft, contents, true);
    if (cause == EEXIST) continue;
    if (cause != 0) fail_to_write(path, cause);
    if (exists) chmod(draft.c_str(), older.st_mode & 0777);
    if (std::rename(draft.c_str(), target.c_str()) == 0) return;
    const int refusal = errno;
    unlink(draft.c_str());
    fail_to_write(path, refusal);
  }
}

std::string write_new_file(const std::string& path, std::string_view contents) {
  const size_t name_start = path.find_last_of('/') + 1;
  const size_t dot = path.find_last_of('.');
  const size_t stem = dot != std::string::npos && dot > name_start ? dot : path.size();
  for (int attempt = 0;; ++attempt) {
    std::string candidate = attempt == 0 ? path : text(path.substr(0, stem), '-', attempt, path.substr(stem));
    const int cause = create_whole(candidate, contents, false);
    if (cause == 0) return candidate;
    if (cause != EEXIST) fail_to_write(candidate, cause);
  }
}

}  // namespace slipstream
