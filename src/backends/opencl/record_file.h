#pragma once

#include <string>

#include "backends/opencl/records.h"
#include "base/log.h"

namespace slipstream::opencl {

// Records, and the file that they may come from and go to. Any trouble with the file is only a warning.
class RecordFile {
 public:
  // With an empty path the records stay in memory.
  RecordFile(RecordKind kind, std::string path, std::string identity, const Log& log);

  const std::string* find(const std::string& key) const;
  void set(const std::string& key, std::string value);
  void erase(const std::string& key) { records_.erase(key); }

  // Writes the file if anything was set, and keeps what other processes have added meanwhile.
  void save();

 private:
  Records read() const;
  const char* title() const { return kind_ == RecordKind::tuning ? "tuning file" : "program cache"; }

  RecordKind kind_;
  std::string path_, identity_;
  const Log& log_;
  Records records_;
  bool is_changed_ = false;
};

}  // namespace slipstream::opencl
