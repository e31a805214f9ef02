// Preloaded into a host, this counts what one library asks of the system, and refuses the requests that a test chooses.
// Requests from all other code pass untouched, since the hosts themselves do not survive a refusal.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* memory);

struct {
  long requests;                     // For memory, threads and files.
  long first_refused, last_refused;  // By their number, from 1.
  long refused_threads, refused_mappings;
  long bytes, peak_bytes;  // Held by the library.
  char root[256];          // If not empty, the library sees this folder as the root of the files that it reads.
} injector;

static uintptr_t code_start, code_size;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// The library's blocks, which the host may be the one to free. An open hash table.
enum { kSlots = 1 << 19 };
static struct {
  void* memory;
  size_t size;
} blocks[kSlots];

#define IS_WATCHED() ((uintptr_t)__builtin_return_address(0) - code_start < code_size)

static int find_code(struct dl_phdr_info* library, size_t size, void* function) {
  (void)size;
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const uintptr_t start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
    if (library->dlpi_phdr[i].p_type != PT_LOAD || (uintptr_t)function - start >= library->dlpi_phdr[i].p_memsz)
      continue;
    code_start = start;
    code_size = library->dlpi_phdr[i].p_memsz;
    return 1;
  }
  return 0;
}

int injector_watch(void* function_of_the_library) { return dl_iterate_phdr(find_code, function_of_the_library); }

static bool refuses(void) {
  const long number = __atomic_add_fetch(&injector.requests, 1, __ATOMIC_RELAXED);
  if (number < injector.first_refused || number > injector.last_refused) return false;
  errno = ENOMEM;
  return true;
}

static void count_bytes(long change) {
  const long bytes = __atomic_add_fetch(&injector.bytes, change, __ATOMIC_RELAXED);
  if (bytes > injector.peak_bytes) injector.peak_bytes = bytes;
}

static size_t home_of(const void* memory) { return ((uintptr_t)memory * 0x9E3779B97F4A7C15 >> 32) % kSlots; }

static size_t slot_of(const void* memory) {
  size_t slot = home_of(memory);
  while (blocks[slot].memory != NULL && blocks[slot].memory != memory) slot = (slot + 1) % kSlots;
  return slot;
}

static void* remember(void* memory, size_t size) {
  if (memory == NULL) return NULL;
  pthread_mutex_lock(&mutex);
  const size_t slot = slot_of(memory);
  blocks[slot].memory = memory;
  blocks[slot].size = size;
  pthread_mutex_unlock(&mutex);
  count_bytes((long)size);
  return memory;
}

// Later entries move up into the gap, unless that would put them before their home.
static void forget(const void* memory) {
  pthread_mutex_lock(&mutex);
  size_t gap = slot_of(memory);
  if (blocks[gap].memory != NULL) {
    count_bytes(-(long)blocks[gap].size);
    for (size_t slot = (gap + 1) % kSlots; blocks[slot].memory != NULL; slot = (slot + 1) % kSlots) {
      if ((slot - home_of(blocks[slot].memory)) % kSlots < (slot - gap) % kSlots) continue;
      blocks[gap] = blocks[slot];
      gap = slot;
    }
    blocks[gap].memory = NULL;
  }
  pthread_mutex_unlock(&mutex);
}

void* malloc(size_t size) {
  if (!IS_WATCHED()) return __libc_malloc(size);
  return refuses() ? NULL : remember(__libc_malloc(size), size);
}

void* aligned_alloc(size_t alignment, size_t size) {
  if (!IS_WATCHED()) return __libc_memalign(alignment, size);
  return refuses() ? NULL : remember(__libc_memalign(alignment, size), size);
}

void free(void* memory) {
  if (code_size != 0 && memory != NULL) forget(memory);
  __libc_free(memory);
}

// To align a mapping, the library takes a huge page more and gives that back at once, untouched. It is no peak.
static long untrimmed_bytes, peak_before_mapping;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  if (IS_WATCHED()) {
    if (refuses()) {
      ++injector.refused_mappings;
      return MAP_FAILED;
    }
    untrimmed_bytes = 2 << 20;
    peak_before_mapping = injector.peak_bytes;
    count_bytes((long)size);
  }
  return (void*)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

int munmap(void* address, size_t size) {
  if (IS_WATCHED()) {
    if ((long)size <= untrimmed_bytes) {
      untrimmed_bytes -= (long)size;
      injector.peak_bytes = peak_before_mapping;
    }
    count_bytes(-(long)size);
  }
  return (int)syscall(SYS_munmap, address, size);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*), void* argument) {
  if (IS_WATCHED() && refuses()) {
    ++injector.refused_threads;
    return EAGAIN;
  }
  return ((__typeof__(pthread_create)*)dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, start, argument);
}

FILE* fopen(const char* path, const char* mode) {
  char moved[PATH_MAX];
  if (IS_WATCHED()) {
    if (refuses()) return NULL;
    snprintf(moved, sizeof moved, "%s%s", injector.root, path);
    path = moved;
  }
  return ((__typeof__(fopen)*)dlsym(RTLD_NEXT, "fopen"))(path, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
