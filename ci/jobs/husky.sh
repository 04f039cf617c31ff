# shellcheck shell=bash
needs() { from_npm husky@9.1.7; from_npm lint-staged@17.7.0; }
project() {
  hook_project
  mkdir .husky
  echo lint-staged > .husky/pre-commit
  echo '{"scripts": {"prepare": "husky"}, "lint-staged": {"number": "./check"}}' > package.json
}
prepare() { husky; }
job() { npm install --no-audit --no-fund; hook_job; }
