# shellcheck shell=bash
# Finds programs on PATH, or installs them from conda-forge into the user's cache. Sourced, not run.
# A program on PATH is used whatever its minor version, so a local run may test other versions than CI does.

tool_cache=${HRTOP_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/hrtop-tests}

# install_tool ENVIRONMENT PROGRAM PACKAGE...: prints the cached PROGRAM's path, installing it first if need be.
install_tool() {
  local prefix=$tool_cache/$1 program=$2 installer
  shift 2
  if [ ! -x "$prefix/bin/$program" ]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "$program is not on PATH, and there is no micromamba, mamba or conda to install it with" >&2
      return 1
    }
    echo "Installing $* into $prefix" >&2
    rm -rf "$prefix"
    "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return 1
  fi
  echo "$prefix/bin/$program"
}

# find_tool PROGRAM PACKAGE: prints PROGRAM's path, preferring the one on PATH.
find_tool() {
  command -v "$1" || install_tool "$1" "$1" "$2"
}
