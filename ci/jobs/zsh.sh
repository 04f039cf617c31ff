# shellcheck shell=bash
needs() { need_debian zsh; }
project() { printf 'cat <<END\n%s\nEND\n' "\$((\$(cat =(echo 6)) * 7))" > script.zsh; }
job() { zsh script.zsh > answer; }
