# shellcheck shell=bash
needs() { need_debian postgresql; }
job() {
  local programs=(/usr/lib/postgresql/*/bin)
  PATH=${programs[0]}:$PATH
  initdb --no-sync --auth trust data
  # Debian's directory for the socket is open only to the user `postgres`.
  pg_ctl -D data -o '-k /tmp -c listen_addresses=' -l log start
  psql -h /tmp -qAt -c 'create table t as select 6 * 7' -c 'select * from t' postgres > answer
  pg_ctl -D data stop
}
