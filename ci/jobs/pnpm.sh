# shellcheck shell=bash
needs() { from_npm pnpm@12.30.1; }
project() { node_project; echo 'updateNotifier: false' > pnpm-workspace.yaml; }
job() { pnpm install; pnpm run build; filled ~/.local/share/pnpm/store; }
