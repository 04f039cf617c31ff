# shellcheck shell=bash
needs() { from_npm yarn@1.22.22; }
project() { node_project; echo 'disable-self-update-check true' > .yarnrc; }
job() { yarn install; yarn run build; filled ~/.cache/yarn; }
closed() { echo .yarn/bin/a; }
