#include "base/cpu.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "base/scope_exit.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace slipstream {
namespace {

#define SLIPSTREAM_DETECT(name, test) \
  if (isa == Isa::name) return (test);

#if defined(__x86_64__)
struct CpuidLeaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

CpuidLeaf cpuid(unsigned leaf, unsigned subleaf) {
  CpuidLeaf result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

// The compiler's checks include the operating system's support for the wider registers.
bool has_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
         (cpuid(1, 0).ecx & bit_F16C) != 0;
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

bool has_avx512_vnni() { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

bool detect(Isa isa) {
  SLIPSTREAM_X86_ISAS(SLIPSTREAM_DETECT)
  return false;
}
#elif defined(__aarch64__)
bool has_bit(unsigned word, int bit) { return (getauxval(word) >> bit & 1) != 0; }

bool detect(Isa isa) {
  SLIPSTREAM_ARM_ISAS(SLIPSTREAM_DETECT)
  return false;
}
#else
bool detect(Isa) { return false; }
#endif

// Linux grants AMX's registers to a whole process, which then needs larger stacks for signals. It refuses if one is too
// small already, and before version 5.16.
bool may_use_tiles() {
#if defined(__x86_64__)
  constexpr long kRequestPermission = 0x1023, kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
#else
  return false;
#endif
}

// 0 for another maker's processor.
unsigned amd_family() {
#if defined(__x86_64__)
  static const unsigned family = [] {
    const unsigned signature = cpuid(1, 0).eax;
    return cpuid(0, 0).ebx == signature_AMD_ebx ? (signature >> 8 & 0xF) + (signature >> 20 & 0xFF) : 0;
  }();
  return family;
#else
  return 0;
#endif
}

// The numbers at the start of a small file; zero where there is none.
struct TwoNumbers {
  Index first = 0, second = 0;
};

TwoNumbers read_numbers(const std::string& path) {
  char line[64] = {};
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  const bool read = std::fgets(line, sizeof line, file) != nullptr;
  std::fclose(file);
  if (!read) return {};
  char* rest = nullptr;
  const Index first = std::strtoll(line, &rest, 10);
  return {first, std::strtoll(rest, nullptr, 10)};
}

// The tightest limit of a control group and those above it. A container may see its own group as the root.
Index quota_in_cores(std::string group, bool is_version_2) {
  for (Index cores = CPU_SETSIZE;; group.resize(group.rfind('/'))) {
    const std::string folder = (is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + group;
    auto [quota, period] = read_numbers(folder + (is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
    if (quota > 0 && !is_version_2) period = read_numbers(folder + "/cpu.cfs_period_us").first;
    if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(quota, period));
    if (group.find('/') == std::string::npos) return cores;
  }
}

// Lines read "number:controllers:group". Version 2 names no controllers.
Index quota_in_cores() {
  std::FILE* groups = std::fopen("/proc/self/cgroup", "re");
  if (groups == nullptr) return std::min(quota_in_cores("", true), quota_in_cores("", false));
  const ScopeExit close([groups] { std::fclose(groups); });
  Index cores = CPU_SETSIZE;
  for (char buffer[1024]; std::fgets(buffer, sizeof buffer, groups) != nullptr;) {
    const std::string line(buffer, std::strcspn(buffer, "\n"));
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = ',' + line.substr(first + 1, second - first - 1) + ',';
    const bool is_version_2 = second == first + 1;
    if (!is_version_2 && controllers.find(",cpu,") == std::string::npos) continue;
    cores = std::min(cores, quota_in_cores(line.ends_with(":/") ? "" : line.substr(second + 1), is_version_2));
  }
  return cores;
}

}  // namespace

std::string_view to_string(Isa isa) {
#define SLIPSTREAM_NAME(name, ...) #name,
  constexpr std::string_view kNames[] = {SLIPSTREAM_ALL_ISAS(SLIPSTREAM_NAME)};
#undef SLIPSTREAM_NAME
  return kNames[static_cast<int>(isa)];
}

std::optional<Isa> isa_named(std::string_view name) {
  for (const Isa isa : kAllIsas) {
    if (to_string(isa) == name) return isa;
  }
  return std::nullopt;
}

bool cpu_supports(Isa isa) {
  // Asked once: in a virtual machine each CPUID leaves the guest.
  static const unsigned supported = [] {
    unsigned bits = 0;
    for (const Isa each : kAllIsas) {
      if (each == Isa::portable || each == Isa::emulated512 || detect(each)) bits |= 1U << static_cast<int>(each);
    }
    return bits;
  }();
  return (supported >> static_cast<int>(isa) & 1) != 0 && (isa != Isa::amx || may_use_tiles());
}

bool halves_wide_vectors() { return amd_family() == 25; }
bool has_spare_adders() { return amd_family() == 25 || amd_family() == 26; }

bool converts_on_multipliers() {
#if defined(__x86_64__)
  static const bool is_intel = cpuid(0, 0).ebx == signature_INTEL_ebx;
  return is_intel;
#else
  return false;
#endif
}

bool has_vbmi() {
#if defined(__x86_64__)
  return cpu_supports(Isa::avx512bw) && __builtin_cpu_supports("avx512vbmi");
#else
  return false;
#endif
}

CacheSizes cache_sizes() {
  static const CacheSizes sizes = [] {
    const auto ask = [](int name, Index usual, Index most) {
      const Index reported = sysconf(name);
      return reported > 0 ? std::clamp(reported, usual / 2, most) : usual;
    };
    return CacheSizes{ask(_SC_LEVEL1_DCACHE_SIZE, 32 << 10, 64 << 10), ask(_SC_LEVEL2_CACHE_SIZE, 512 << 10, 2 << 20)};
  }();
  return sizes;
}

int cores_in_mask() {
  cpu_set_t mask;
  const Index cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::max<Index>(1, cores));
}

int allowed_cores() { return static_cast<int>(std::clamp<Index>(quota_in_cores(), 1, cores_in_mask())); }

}  // namespace slipstream
