# shellcheck shell=bash
needs() { from_conda node nodejs=24; }
project() { node_project; }
job() { npm install --no-audit --no-fund; npm run build; filled ~/.npm/_cacache; }
