#include "slipstream_link.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostOptions = 256, kRecordFormat = 1 };

static void* (*create_delegate)(char** keys, char** values, size_t count, void (*on_error)(const char*));
static void (*destroy_delegate)(void* delegate);
static size_t (*write_report)(const void* delegate, char* buffer, size_t size);

static void load_library(void) {
  const char* path = getenv("SLIPSTREAM_LIBRARY");
  void* library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library) return;
  *(void**)&create_delegate = dlsym(library, "tflite_plugin_create_delegate");
  *(void**)&destroy_delegate = dlsym(library, "tflite_plugin_destroy_delegate");
  *(void**)&write_report = dlsym(library, "slipstream_delegate_report");
}

void* create_slipstream(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_library);
  if (!create_delegate || !destroy_delegate || !write_report) return NULL;

  const char* given = getenv("SLIPSTREAM_EXEC_OPTIONS");
  char* text = strdup(given ? given : "");
  if (!text) return NULL;
  char* keys[kMostOptions];
  char* values[kMostOptions];
  size_t count = 0;
  for (char* rest = text; rest && count < kMostOptions;) {
    values[count] = strsep(&rest, "\n");
    keys[count] = strsep(&values[count], "=");
    if (values[count]) ++count;
  }
  void* delegate = create_delegate(keys, values, count, NULL);
  free(text);
  return delegate;
}

void destroy_slipstream(void* delegate) {
  if (delegate) destroy_delegate(delegate);
}

static void put_json_string(const char* text, FILE* file) {
  fputc('"', file);
  for (const unsigned char* c = (const unsigned char*)text; *c; ++c) {
    if (*c < ' ' || *c == '"' || *c == '\\') {
      fprintf(file, "\\u%04x", *c);
    } else {
      fputc(*c, file);
    }
  }
  fputc('"', file);
}

static char* report_of(const void* delegate) {
  const size_t size = write_report(delegate, NULL, 0) + 1;
  char* report = size > 1 ? malloc(size) : NULL;
  if (report) write_report(delegate, report, size);
  return report;
}

void record_outcome(const char* model, const void* delegate, const char* note) {
  const char* folder = getenv("SLIPSTREAM_EXEC_RECORDS");
  char draft[PATH_MAX];
  if (!folder || snprintf(draft, sizeof draft, "%s/XXXXXX", folder) >= PATH_MAX) return;
  const int descriptor = mkstemp(draft);
  FILE* file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
  if (!file) return;  // The application may outlive the command that reads these.

  fprintf(file, "{\"format\":%d,\"model\":", kRecordFormat);
  put_json_string(model, file);
  char* report = delegate ? report_of(delegate) : NULL;
  fprintf(file, ",\"report\":%s,\"note\":", report ? report : "null");
  free(report);
  put_json_string(note, file);
  fputc('}', file);
  fclose(file);

  char finished[PATH_MAX + sizeof ".json"];
  snprintf(finished, sizeof finished, "%s.json", draft);
  rename(draft, finished);
}
