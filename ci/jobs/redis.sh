# shellcheck shell=bash
needs() { need_debian redis-server; }
ask() { redis-cli -s redis.sock "$@"; }
start() { redis-server --port 0 --unixsocket redis.sock & await ask ping; }
# The answer outlives the first server.
job() {
  start
  ask incrby number 42
  ask shutdown save
  wait $!
  start
  ask get number > answer
  ask shutdown nosave
  wait $!
}
