# shellcheck shell=bash
export TURBO_TELEMETRY_DISABLED=1 TURBO_NO_UPDATE_NOTIFIER=1
needs() { from_npm turbo@2.11.14; }
project() {
  printf '.turbo\nbuilds\n' >> .gitignore
  echo '{"tasks": {"build": {"outputs": ["answer"]}}}' > turbo.json
  echo '{"name": "app", "packageManager": "npm@11.0.0", "scripts": {"build": "expr 21 + 21 > answer; echo >> builds"}}' > package.json
  npm install --offline --no-audit --no-fund
}
# The second answer comes from the cache.
job() { turbo run build; rm -f answer builds; turbo run build; [ ! -e builds ]; }
