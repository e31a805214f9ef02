#include "next_symbol.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>

static bool is_ours(const void* address) {
  static const char anchor = 0;
  Dl_info ours;
  Dl_info theirs;
  return dladdr(&anchor, &ours) && dladdr(address, &theirs) && ours.dli_fbase == theirs.dli_fbase;
}

// Looks in a library that is already loaded, and in those that it needs.
static void* symbol_in(const char* path, const char* name) {
  void* library = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!library) return NULL;
  void* symbol = dlsym(library, name);
  dlclose(library);
  return symbol && !is_ours(symbol) ? symbol : NULL;
}

typedef struct {
  int remaining;
  const char* path;
} Search;

static int count_down(struct dl_phdr_info* info, size_t size, void* state) {
  (void)size;
  Search* search = state;
  if (search->remaining-- > 0) return 0;
  search->path = info->dlpi_name;
  return 1;
}

// Null past the last. The loader holds a lock while it iterates, so nothing is opened from inside.
static const char* loaded_library(int position) {
  Search search = {position, NULL};
  dl_iterate_phdr(count_down, &search);
  return search.path;
}

void* next_symbol(const char* name, const void* caller) {
  // A plug-in's own LiteRT is not in the global scope, where RTLD_NEXT looks.
  void* symbol = dlsym(RTLD_NEXT, name);
  Dl_info origin;
  if (!symbol && dladdr(caller, &origin)) symbol = symbol_in(origin.dli_fname, name);
  // After a tail call, `caller` lies in the caller's caller.
  for (int position = 0; !symbol && loaded_library(position); ++position) {
    symbol = symbol_in(loaded_library(position), name);
  }
  return symbol;
}
