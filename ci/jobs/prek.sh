# shellcheck shell=bash
needs() { from_pypi prek; }
project() {
  hook_project
  echo 'repos: [{repo: local, hooks: [{id: check, name: check, entry: ./check, language: system}]}]' > .pre-commit-config.yaml
}
prepare() { prek install; }
job() { hook_job; }
