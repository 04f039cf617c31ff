# What the scripts in this directory share. Source it; it changes to the project's root.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

target=${CARGO_TARGET_DIR:-$PWD/target}
# Programs that the tests need, and that Debian lacks, are installed here.
tools=${WTJAIL_TOOLS:-$target/tools}

say() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2; }
die() { printf '%s: %s\n' "${0##*/}" "$*" >&2; exit 1; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Builds the binary that the packages hold, unless WTJAIL_BINARY names another, and prints its path.
shipped_binary() {
  [ -n "${WTJAIL_BINARY-}" ] || ci/dist "$(uname -m)" >&2 || return
  echo "${WTJAIL_BINARY:-$target/$(uname -m)-unknown-linux-gnu/release/wtjail}"
}

# need_debian PACKAGE...
need_debian() {
  local package missing=()
  command -v dpkg-query > /dev/null || die "this installs Debian packages, and there is no dpkg here: $*"
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
}

# need_conda NAME PACKAGE...: installs from conda-forge into $tools/NAME.
need_conda() {
  local prefix=$tools/$1; shift
  [ "$(cat "$prefix/.wanted" 2> /dev/null)" = "$*" ] && return
  command -v micromamba > /dev/null || die "install micromamba, which fetches these from conda-forge: $*"
  micromamba create -y -q -p "$prefix" -c conda-forge "$@" > /dev/null
  echo "$*" > "$prefix/.wanted"
}

# need_npm NAME PACKAGE...: installs into $tools/NAME/node_modules.
need_npm() {
  local prefix=$tools/$1; shift
  [ "$(cat "$prefix/.wanted" 2> /dev/null)" = "$*" ] && return
  command -v npm > /dev/null || need_debian npm
  mkdir -p "$prefix"
  npm install --prefix "$prefix" --silent --no-audit --no-fund "$@"
  echo "$*" > "$prefix/.wanted"
}

# need_pip NAME PACKAGE...: installs into $tools/NAME. Its Python is $tools/NAME/programs/NAME, so that the system's
# stays first on PATH.
need_pip() {
  local name=$1 prefix=$tools/$1; shift
  [ "$(cat "$prefix/.wanted" 2> /dev/null)" = "$*" ] && return
  python3 -m venv --clear "$prefix"
  "$prefix/bin/pip" install --quiet "$@"
  mkdir "$prefix/programs"
  printf '#!/bin/sh\nexec "%s/bin/python" "$@"\n' "$prefix" > "$prefix/programs/$name"
  chmod +x "$prefix/programs/$name"
  echo "$*" > "$prefix/.wanted"
}
