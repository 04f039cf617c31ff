# shellcheck shell=bash
needs() { need_debian gcc libc6-dev; from_conda sccache sccache; }
project() { c_project; }
job() { sccache gcc -c main.c; gcc main.o; ./a.out > answer; await filled_by_server; }
filled_by_server() { (filled ~/.cache/sccache); }
# The other runs have compiled too by now, and none of them through this server.
stop() { sccache --show-stats --stats-format json | jq -e '.stats.compile_requests == 1'; sccache --stop-server; }
