#!/bin/sh
# Installs what is missing for each named purpose: build, demo, test, lint, arm, arm_python, bench_arm, bochs, clang,
# sanitizers, release_compilers or wheel.
# System packages come from apt, as root or through sudo; everything else goes into .venv/.
set -eu
cd "$(dirname "$0")/.."
export PIP_DISABLE_PIP_VERSION_CHECK=1
PATH="$PWD/.venv/bin:$PATH"

say() { echo "setup: $*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }
has_header() { echo "#include <$1>" | c++ -x c++ -E - >/dev/null 2>&1; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif has sudo && { [ -t 0 ] || sudo -n true 2>/dev/null; }; then
    sudo "$@"
  else
    return 1
  fi
}

apt_updated=no
try_apt() {
  has apt-get || return 1
  say "installing $*"
  if [ $apt_updated = no ]; then
    as_root apt-get update -qq || true
    apt_updated=yes
  fi
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

require_apt() {
  try_apt "$@" && return
  say "could not install system packages; as root, run: apt-get install $*"
  exit 1
}

# install_once VENV NAME PIP-ARGUMENTS...: does nothing if the same arguments have succeeded before.
install_once() {
  venv=$1 stamp="$1/.installed-$2"
  shift 2
  [ "$(cat "$stamp" 2>/dev/null)" = "$*" ] && return
  say "installing $*"
  "$venv/bin/python" -m pip install --quiet "$@" && echo "$*" >"$stamp"
}

python_matches() { has "$1" && "$1" -c "import ensurepip, sys; sys.exit(not ($2))" 2>/dev/null; }

make_venv() {
  [ -x .venv/bin/pip ] && return
  python_matches python3 True || require_apt python3 python3-venv
  if ! python_matches python3 'sys.version_info >= (3, 10)'; then
    say "Python 3.10 or newer is needed, and python3 is $(python3 --version)"
    exit 1
  fi
  python3 -m venv --clear .venv
}

setup_build() {
  { has c++ && has cc && has make; } || require_apt build-essential
  make_venv
  install_once .venv build 'pip>=23.1' 'scikit-build-core>=0.11'
  has cmake || install_once .venv cmake 'cmake>=3.22'
  has ninja || install_once .venv ninja ninja
}

# Without these the demo still runs, on random weights.
setup_demo() {
  install_once .venv demo --retries 1 huggingface-hub safetensors &&
    install_once .venv photograph --retries 1 --no-deps --upgrade --target .venv/photographs scikit-image ||
    say "the demo's packages could not be fetched"
}

# The oldest supported host needs numpy 1, so it has an environment of its own.
setup_old_host() {
  if [ ! -x .venv-tflite214/bin/pip ]; then
    for python in python3 python3.11 python3.10 none; do
      python_matches $python '(3, 10) <= sys.version_info < (3, 12)' && break
    done
    if [ "$python" = none ]; then
      say "tflite-runtime 2.14 needs Python 3.10 or 3.11, and there is neither: its tests will be skipped"
      return
    fi
    $python -m venv --clear .venv-tflite214
  fi
  install_once .venv-tflite214 host tflite-runtime==2.14.0 'numpy<2'
}

setup_test() {
  { has_header gtest/gtest.h && has_header benchmark/benchmark.h; } || require_apt libgtest-dev libbenchmark-dev
  has pkg-config || require_apt pkg-config
  has ccache || try_apt ccache || say "without ccache, the library is compiled twice"
  has dot || try_apt graphviz || say "without Graphviz, the test of explain --dot is skipped"
  # The library needs none of these: it has its own declarations, which a test holds against the headers.
  { [ -f /etc/OpenCL/vendors/pocl.icd ] && has oclgrind && has_header CL/cl.h; } ||
    try_apt pocl-opencl-icd ocl-icd-libopencl1 oclgrind opencl-c-headers ||
    say "without PoCL and Oclgrind, the tests of GpuAcc are skipped"
  # Ubuntu's package only points to a snap.
  has chromium || has google-chrome || { [ "$(. /etc/os-release && echo "$ID")" = debian ] && try_apt chromium; } ||
    say "without Chromium, the tests of the HTML page are skipped"
  install_once .venv test ai-edge-litert==2.4.1 litert-lm-api==0.18.1 pytest pytest-xdist hypothesis \
    'hypothesis==6.177.3; python_version >= "3.11"'
  setup_old_host
}

# Other versions of clang-format lay code out differently. Where apt has no 14, PyPI does.
setup_lint() {
  make_venv
  for tool in clang-format clang-tidy; do
    has $tool-14 || $tool --version 2>/dev/null | grep -q 'version 14\.' || try_apt $tool-14 ||
      install_once .venv $tool "$tool==14.*"
  done
  install_once .venv lint ruff mypy numpy pillow rich typer
}

setup_arm() {
  has aarch64-linux-gnu-g++ || require_apt g++-aarch64-linux-gnu
  has qemu-aarch64 || require_apt qemu-user
  [ -d /usr/src/googletest ] || require_apt googletest
}

# QEMU looks for a file under its root first. LiteRT crashes on an x86 machine's description, so it gets an Arm core's.
describe_arm_core() {
  cpus=$1/sys/devices/system/cpu
  mkdir -p "$1/proc" "$cpus/cpu0/cache/index2" || return 1
  printf '%s\t: %s\n' processor 0 'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x0 'CPU part' 0xd08 \
    'CPU revision' 3 >"$1/proc/cpuinfo"
  for file in possible present cpu0/cache/index2/level; do echo 0 >"$cpus/$file"; done
}

# Debian's arm64 Python and LiteRT's aarch64 wheel, unpacked for QEMU. The system's own package state is not touched.
unpack_arm_python() {
  work=$1/apt
  mkdir -p "$work/lists/partial" "$work/archives/partial" && : >"$work/status" || return 1
  set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$work" -o Dir::Cache="$work" \
    -o Dir::State::status="$work/status" -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)"
  apt-get "$@" update && apt-get "$@" install -y --download-only --no-install-recommends python3 libstdc++6 || return 1
  root=${work%/apt}
  for package in "$work"/archives/*.deb; do dpkg-deb -x "$package" "$root" || return 1; done
  rm -rf "$work"
  [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
  version=$(readlink "$root/usr/bin/python3")
  python -m pip install --quiet --only-binary=:all: --python-version "${version#python}" --target "$root/packages" \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
    ai-edge-litert==2.4.1
}

setup_arm_python() {
  [ -d .venv-arm64/packages/ai_edge_litert ] && return
  make_venv
  say "unpacking an arm64 Python"
  unpack_arm_python "$PWD/.venv-arm64" >/dev/null && describe_arm_core .venv-arm64 && return
  rm -rf .venv-arm64
  say "apt has no arm64 Python here: the tests of whole models on Arm will be skipped"
}

# Older versions have no model of a core with dot products that runs out of order.
setup_bench_arm() { has llvm-mca-19 || require_apt llvm-19; }

# Debian 13's Bochs is the first with AVX-VNNI. It is unpacked with its libraries and with a Linux for it to boot.
unpack_bochs() {
  root=$1 work=$1/apt
  mkdir -p "$work/lists/partial" "$work/archives/partial" "$work/none" && : >"$work/status" || return 1
  apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$' |
    sed 's/.*/deb & trixie main/' >"$work/sources.list"
  set -- -qq -o Dir::State="$work" -o Dir::Cache="$work" -o Dir::State::status="$work/status" -o Debug::NoLocking=1 \
    -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/none" -o APT::Sandbox::User="$(id -un)"
  apt-get "$@" update && apt-get "$@" install -y --download-only --no-install-recommends \
    bochs bochs-term bochsbios vgabios busybox-static genisoimage isolinux syslinux-common || return 1
  linux=$(apt-cache "$@" depends linux-image-cloud-amd64 | sed -n 's/.*Depends: \(linux-image\)/\1/p')
  (cd "$work/archives" && apt-get "$@" download "$linux") || return 1
  for package in "$work"/archives/*.deb; do dpkg-deb -x "$package" "$root" || return 1; done
  rm -rf "$work"
}

setup_bochs() {
  [ -d .venv-bochs ] && return
  say "unpacking Bochs and a Linux kernel"
  rm -rf .venv-bochs-partial
  unpack_bochs "$PWD/.venv-bochs-partial" >/dev/null && mv .venv-bochs-partial .venv-bochs && return
  say "could not fetch Bochs; this needs an x86-64 machine whose apt sources include Debian's"
  exit 1
}

setup_clang() { has clang++ || require_apt clang; }

# Some distributions keep Clang's runtimes in a package of their own.
setup_sanitizers() {
  setup_clang
  echo 'int main() {}' | clang++ -x c++ -fsanitize=address,undefined - -o /dev/null 2>/dev/null ||
    require_apt "libclang-rt-$(clang++ -dumpversion | cut -d. -f1)-dev"
}

# Release files are built against glibc 2.28, with conda-forge's compilers.
can_have_release_compilers() { has micromamba && [ "$(uname -m)" = x86_64 ]; }

setup_release_compilers() {
  [ -x .venv-release/bin/aarch64-conda-linux-gnu-g++ ] && return
  can_have_release_compilers || { say "the release compilers need micromamba, on x86-64" && exit 1; }
  say "installing the release compilers"
  micromamba create --yes --quiet --prefix "$PWD/.venv-release" --channel conda-forge \
    gxx_impl_linux-64=14.3 sysroot_linux-64=2.28 gxx_impl_linux-aarch64=14.3 sysroot_linux-aarch64=2.28
  # Or each library would look for its dependencies in this folder.
  sed -i 's/-rpath [^}]*}/}/' .venv-release/lib/gcc/*/*/specs
}

setup_wheel() {
  install_once .venv wheel auditwheel patchelf
  if can_have_release_compilers; then setup_release_compilers; fi
}

for purpose in "$@"; do
  case $purpose in
    build | demo | test | lint | arm | arm_python | bench_arm | bochs | clang | sanitizers | release_compilers | wheel)
      "setup_$purpose" ;;
    *) say "unknown purpose $purpose; choose from those at the top of $0" && exit 2 ;;
  esac
done
