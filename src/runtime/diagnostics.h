// Steps, their times and their results, in forms for people.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "runtime/plan.h"
#include "runtime/report.h"

namespace slipstream {

// The front end's words for the operators that a step covers.
using NodeNames = std::function<std::string(const std::vector<int>& origins)>;

std::string profile_table(const PartitionReport& partition, std::string_view title, const NodeNames& names,
                          bool with_times);

std::string to_dot(const PartitionReport& partition, std::string_view title, const NodeNames& names);

// One line for each result of a step that has just run.
std::string summarize_results(const PlannedStep& planned, const Frame& frame, std::string_view name);

// Steps over time, in the trace format that Perfetto and Chrome open. It keeps the first 250,000.
class Trace {
 public:
  void add(const PlannedStep& planned, std::string_view name, Clock::time_point start, Clock::time_point end);
  bool empty() const { return events_.empty(); }
  std::string to_json() const;

 private:
  struct Event {
    const std::string* fields;
    Clock::time_point start, end;
  };
  std::unordered_set<std::string> fields_;  // What an event has in common with other calls of its step, as JSON.
  std::vector<Event> events_;
};

}  // namespace slipstream
