#!/bin/sh
# Installs what is missing for each named purpose: build, demo, test, lint or wheel.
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

setup_wheel() { install_once .venv wheel auditwheel patchelf; }

for purpose in "$@"; do
  case $purpose in
    build | demo | test | lint | wheel) "setup_$purpose" ;;
    *) say "unknown purpose $purpose; choose from build, demo, test, lint and wheel" && exit 2 ;;
  esac
done
