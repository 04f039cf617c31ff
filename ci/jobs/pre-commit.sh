# shellcheck shell=bash
needs() { from_pypi pre-commit; }
project() {
  hook_project
  echo 'repos: [{repo: local, hooks: [{id: check, name: check, entry: ./check, language: system}]}]' > .pre-commit-config.yaml
}
prepare() { pre-commit install; }
job() { hook_job; }
