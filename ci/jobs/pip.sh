# shellcheck shell=bash
needs() { need_debian python3-pip; }
project() { wheel; }
job() {
  python3 -m venv --without-pip .venv
  pip --python .venv/bin/python install --index-url "$REGISTRY_URL" dep
  .venv/bin/dep > answer
}
