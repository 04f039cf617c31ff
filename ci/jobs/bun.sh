# shellcheck shell=bash
needs() { from_npm bun@1.5.0; }
project() { node_project; }
job() { bun install; bun build.js; filled ~/.bun/install/cache; }
closed() { echo .bun/bin/a .bun/install/global/a; }
