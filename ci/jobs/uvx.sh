# shellcheck shell=bash
needs() { from_toolchains; }
project() { wheel; }
job() { uvx --default-index "$REGISTRY_URL" dep > answer; filled ~/.cache/uv; }
closed() { echo .local/bin/a .local/share/uv/tools/a/bin/a; }
