# shellcheck shell=bash
# Without NX_USE_LOCAL, the daemon asks the registry for the newest nx.
export NX_USE_LOCAL=true NX_NO_CLOUD=true NX_TUI=false
needs() { from_npm nx@24.1.1; }
project() {
  printf '.nx\nbuilds\nnode_modules\n' >> .gitignore
  echo '{"analytics": false}' > nx.json
  echo '{"name": "root"}' > package.json
  mkdir app
  cat > app/project.json << 'END'
{"name": "app", "targets": {"build": {
  "command": "expr 21 + 21 > answer; echo >> builds", "cache": true, "outputs": ["{workspaceRoot}/answer"]
}}}
END
}
# The second answer comes from the cache.
job() {
  ln -s "$TOOLS/nx/node_modules" .
  NX_DAEMON=true nx build app
  rm -f answer builds
  NX_DAEMON=true nx build app
  [ ! -e builds ]
}
stop() {
  local daemon
  daemon=$(find .nx -name server-process.json -exec jq .processId {} +)
  started_here "$daemon"
  kill "$daemon"
}
