# shellcheck shell=bash
needs() { from_npm lefthook@2.3.3; }
project() { hook_project; echo 'pre-commit: {commands: {check: {run: ./check}}}' > lefthook.yml; }
prepare() { lefthook install; }
job() { lefthook install; hook_job; }
