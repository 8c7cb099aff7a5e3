#!/usr/bin/env bash
# Installs the compilers with which tests/portability/compilers.py builds kernels for GPUs that the machine lacks.
# Needs Debian 12 and micromamba. What apt does not install goes into $RUNTIMES, and no OpenCL driver is registered.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
runtimes=$(realpath --canonicalize-missing "${RUNTIMES:-$root/.runtimes}")

# Takes dependencies as a package states them.
satisfy() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
  local plan
  plan=$(apt-get --simulate satisfy --no-install-recommends "$1" 2> /dev/null) && [[ $plan != *$'\nInst '* ]] && return
  "${apt[@]}" update
  "${apt[@]}" satisfy --yes --no-install-recommends "$1"
}

from_conda() {
  local prefix=$runtimes/$1
  shift
  [ ! -e "$prefix/installed" ] || return 0
  micromamba create --quiet --yes --prefix "$prefix/conda" --override-channels --channel conda-forge "$@"
  touch "$prefix/installed"
}

# The emulator of AMD's machine code calls plain `clang`, and the last three are what Intel's compiler loads.
satisfy "clang-19, lld-19, libclc-19, clang, libigc1, libigdfcl1, libigdgmm12"

# Debian's lack gfx1201. These are bitcode of LLVM 19, and need none of the libraries that they depend on.
from_conda rocm-device-libs --no-deps rocm-device-libs=6.4.3

from_conda nvdisasm --no-deps 'cuda-nvdisasm=13'
command -v ptxas > /dev/null || from_conda ptxas --no-deps 'cuda-nvcc-tools=13.0'

# The package is only unpacked: installing it would add a file to /etc/OpenCL/vendors.
if [ ! -e "$runtimes/ocloc/installed" ]; then
  mkdir -p "$runtimes/ocloc"
  cd "$runtimes/ocloc"
  apt-get -qq download intel-opencl-icd
  dpkg-deb --extract intel-opencl-icd_*.deb .
  touch installed
fi
