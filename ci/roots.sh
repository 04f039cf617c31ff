# Root file systems made of Debian's packages, which are unpacked and never installed. Source it after lib.sh.
# shellcheck shell=bash disable=SC2154

# apt_for ARCH PROGRAM ARG...: apt as if on an empty machine of that architecture.
apt_for() {
  local state=$tools/apt-$1
  mkdir -p "$state"/{lists,archives}/partial
  "$2" -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Install-Recommends=false \
    -o "APT::Sandbox::User=$(id -un)" -o "Dir::State=$state" -o Dir::State::status=/dev/null \
    -o "Dir::State::lists=$state/lists" -o "Dir::Cache=$state" -o "Dir::Cache::archives=$state/archives" "${@:3}"
}

# apt_lists ARCH
apt_lists() {
  [ -n "$(find "$tools/apt-$1/updated" -mmin -60 2> /dev/null)" ] && return
  apt_for "$1" apt-get update
  touch "$tools/apt-$1/updated"
}

# need_unpacked NAME ARCH download|install PACKAGE...: unpacks into $tools/NAME; `install` adds the dependencies.
need_unpacked() {
  local root=$tools/$1 arch=$2 archives=$tools/apt-$2/archives dir deb
  [ "$(cat "$root/.wanted" 2> /dev/null)" = "$*" ] && return
  apt_lists "$arch"
  rm -rf "$root" "$archives"/*.deb
  (cd "$archives" && apt_for "$arch" apt-get -y --download-only "${@:3}")
  for dir in bin sbin lib lib64; do
    mkdir -p "$root/usr/$dir"
    ln -s "usr/$dir" "$root/$dir"
  done
  for deb in "$archives"/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" |
      tar -x -C "$root" --keep-directory-symlink --exclude='./usr/share/'{doc,man,info,locale,perl} \
        --exclude='./usr/lib/*/'{perl,gconv} --exclude='*/modules/*/kernel'
  done
  rm "$archives"/*.deb
  echo "$*" > "$root/.wanted"
}

# run_unpacked ROOT PROGRAM ARG...: runs it on the libraries that were unpacked with it.
run_unpacked() {
  local libraries
  libraries=$1/usr/lib/$(uname -m)-linux-gnu
  # shellcheck disable=SC2211 # The loader is named after the architecture.
  "$libraries"/ld-linux-*.so.? --library-path "$libraries:$1/usr/lib" "$1/usr/bin/$2" "${@:3}"
}

# case_root ARCH DEBIAN_ARCH: makes $tools/root-ARCH, which holds ci/cases, what they need, and ci/dist's binary.
case_root() {
  local root=$tools/root-$1 archives=("$target"/dist/wtjail-*-"$1"-linux.tar.gz)
  [ -f "${archives[0]}" ] || die "there is no $1 archive; run ci/dist $1"
  need_unpacked "root-$1" "$2" install bash busybox-static coreutils dash git grep jq libnss-systemd perl-base
  mkdir -p "$root"/{dev,proc,run,sys,scratch,tmp,var/tmp,usr/local/bin}
  chmod 1777 "$root"/{scratch,tmp,var/tmp}
  printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/nonexistent:/bin/sh > "$root/etc/passwd"
  printf '%s\n' root:x:0: nogroup:x:65534: > "$root/etc/group"
  # As on most machines, an unknown user is looked up in a module, which a static binary cannot load safely.
  echo 'passwd: files systemd' > "$root/etc/nsswitch.conf"
  tar -x -f "${archives[0]}" -C "$root/usr/local" --strip-components 1 --wildcards '*/bin/wtjail'
  install ci/cases "$root/usr/local/bin"
}
