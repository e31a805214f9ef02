// Uses the C API from C, beside declarations like those of LiteRT's headers. Prints a report.
#include <slipstream/slipstream.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct TfLiteDelegate {
  void* data_;
} TfLiteDelegate;
typedef TfLiteDelegate TfLiteOpaqueDelegate;

static void check(bool condition, int line) {
  if (condition) return;
  fprintf(stderr, "line %d failed; the last error is: %s\n", line, slipstream_last_error());
  exit(1);
}
#define CHECK(condition) check((condition), __LINE__)

typedef struct {
  int warnings, releases;
} Counts;

static void on_message(void* counts, SlipstreamSeverity severity, const char* message) {
  CHECK(severity == kSlipstreamWarning && strstr(message, "Abacus") != NULL);
  ++((Counts*)counts)->warnings;
}

static void on_release(void* counts) { ++((Counts*)counts)->releases; }

int main(void) {
  CHECK(strcmp(slipstream_version(), SLIPSTREAM_VERSION) == 0);

  Counts counts = {0, 0};
  SlipstreamOptions* options = slipstream_options_create();
  CHECK(!slipstream_options_set(options, "number-of-threads", "many"));
  CHECK(strstr(slipstream_last_error(), "0 to 64") != NULL);
  CHECK(slipstream_options_set(options, "backends", "Abacus,CpuRef"));
  CHECK(slipstream_options_set_log_callback(options, on_message, &counts, on_release));
  TfLiteDelegate* delegate = slipstream_delegate_create(options);
  slipstream_options_delete(options);
  CHECK(delegate != NULL && counts.warnings == 1 && counts.releases == 0);

  char cut[8], whole[512];
  const size_t length = slipstream_delegate_report(delegate, whole, sizeof whole);
  CHECK(length == strlen(whole) && slipstream_delegate_report(delegate, cut, sizeof cut) == length);
  CHECK(strlen(cut) == sizeof cut - 1);
  puts(whole);
  slipstream_delegate_delete(delegate);
  CHECK(counts.releases == 1);

  TfLiteDelegate foreign = {NULL};
  CHECK(slipstream_delegate_report(&foreign, whole, sizeof whole) == 0 && whole[0] == '\0');

  TfLiteOpaqueDelegate* opaque = slipstream_opaque_delegate_create(NULL);
  CHECK(opaque != NULL && slipstream_opaque_delegate_errno(opaque) == 0);
  slipstream_opaque_delegate_delete(opaque);
  return 0;
}
