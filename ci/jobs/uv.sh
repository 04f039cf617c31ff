# shellcheck shell=bash
needs() { from_toolchains; }
project() { wheel; printf '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n' > pyproject.toml; }
job() { uv add --default-index "$REGISTRY_URL" dep; uv run dep > answer; filled ~/.cache/uv; }
