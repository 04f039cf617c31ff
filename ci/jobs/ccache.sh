# shellcheck shell=bash
needs() { need_debian ccache gcc libc6-dev; }
# ccache prefers ~/.ccache where it exists.
project() { c_project; mkdir ~/.ccache; }
job() {
  ccache gcc -c main.c
  rm main.o
  CCACHE_STATSLOG=stats ccache gcc -c main.c
  grep -q cache_hit stats
  gcc main.o
  ./a.out > answer
  filled ~/.ccache
}
closed() { echo .ccache/ccache.conf .cache/ccache/ccache.conf; }
