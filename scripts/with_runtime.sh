#!/usr/bin/env bash
# Runs a command with one OpenCL runtime as its only device, and first installs that runtime if need be.
# Runtimes go into $RUNTIMES and are never registered with the system, so other programs keep the devices they had.
set -euo pipefail
usage="usage: $0 pocl-wheel|pocl|intel|rusticl|oclgrind|nvidia COMMAND..."
name=${1:?$usage}
: "${2:?$usage}"
shift

root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/debian.sh"
[ -n "${VIRTUAL_ENV:-}" ] || PATH=$root/.venv/bin:$PATH
prefix=${RUNTIMES:-$root/.runtimes}/$name

# Only the package's dependencies are installed.
unpack_debian() {
  apt_as_root update
  unpack "$1" "$prefix"
  satisfy "$(dpkg-deb --field "$prefix/$1"_*.deb Depends)"
}

register() {
  mkdir -p "$prefix/vendors"
  [ -e "$1" ] || { echo "$name did not install $1" >&2; exit 1; }
  echo "$1" > "$prefix/vendors/$name.icd"
}

install() {
  mkdir -p "$prefix"
  case $name in
    pocl-wheel) python -m pip install --quiet 'pyopencl[pocl]' ;;
    pocl)
      micromamba create --quiet --yes --prefix "$prefix/conda" --override-channels --channel conda-forge pocl-cpu
      register "$prefix/conda/lib/libpocl.so.2" ;;
    intel)
      python -m pip install --quiet --ignore-installed --prefix "$prefix" intel-opencl-rt intel-cmplr-lib-rt
      register "$prefix/lib/libintelocl.so" ;;
    rusticl)
      unpack_debian mesa-opencl-icd
      register "$prefix"/usr/lib/*/libRusticlOpenCL.so.1 ;;
    oclgrind)
      unpack_debian oclgrind
      register "$(find "$prefix/usr/lib" /usr/lib/oclgrind -name 'liboclgrind-rt-icd.so' 2> /dev/null | head -1)" ;;
  esac
  mkdir -p "$prefix/vendors"
  touch "$prefix/installed"
}

case $name in
  pocl-wheel | pocl) platform="Portable Computing Language" ;;
  intel) platform="Intel"; export LD_LIBRARY_PATH=$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ;;
  rusticl) platform="rusticl"; export RUSTICL_ENABLE=llvmpipe ;;
  oclgrind)
    platform="Oclgrind"
    # Optimised code holds `undef` stores that Oclgrind takes for faults, and it miscomputes some optimised products.
    export OCLGRIND_BUILD_OPTIONS=-cl-opt-disable OCLGRIND_DATA_RACES=1 OCLGRIND_UNINITIALIZED=1
    export OCLGRIND_LOCAL_MEM_SIZE=262144 OCLGRIND_MAX_ERRORS=1000000 ;;
  nvidia) platform="NVIDIA" ;;
  *) echo "$usage" >&2; exit 2 ;;
esac
if [ "$name" != nvidia ]; then  # which comes with the card's driver
  [ -e "$prefix/installed" ] || install >&2
  export OCL_ICD_VENDORS=$prefix/vendors OCL_ICD_PLATFORM_SORT=none
fi

# pyopencl's loader adds the PoCL wheel after the registered runtimes, so the first match is the wanted one.
CLGEN_VISIBLE_DEVICES=$(CLGEN_VISIBLE_DEVICES=all python - "$platform" <<'END'
import sys

from clgen.runtime import list_devices

found = [device.index for device in list_devices() if device.platform.startswith(sys.argv[1])]
print(found[0]) if found else sys.exit(f"No device of the platform {sys.argv[1]} was found")
END
)
export CLGEN_VISIBLE_DEVICES
exec "$@"
