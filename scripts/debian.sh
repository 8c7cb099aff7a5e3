# Debian's packages, for the scripts that source this file.

apt_as_root() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
  "${apt[@]}" "$@"
}

# Takes dependencies as a package states them.
satisfy() {
  local plan
  plan=$(apt-get --simulate satisfy --no-install-recommends "$1" 2> /dev/null) && [[ $plan != *$'\nInst '* ]] && return
  apt_as_root update
  apt_as_root satisfy --yes --no-install-recommends "$1"
}

# Takes a runtime's package and a folder. Installing the package would add a file to /etc/OpenCL/vendors.
unpack() {
  mkdir -p "$2"
  (cd "$2" && apt-get -qq download "$1" && dpkg-deb --extract "$1"_*.deb .)
}
