#!/usr/bin/env bash
# Installs the compilers with which tests/portability/compilers.py builds kernels for GPUs that the machine lacks.
# Needs Debian 12 and micromamba. What apt does not install goes into $RUNTIMES, and no OpenCL driver is registered.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/debian.sh"
runtimes=$(realpath --canonicalize-missing "${RUNTIMES:-$root/.runtimes}")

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

if [ ! -e "$runtimes/ocloc/installed" ]; then
  unpack intel-opencl-icd "$runtimes/ocloc"
  touch "$runtimes/ocloc/installed"
fi
