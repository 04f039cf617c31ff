# shellcheck shell=bash
needs() { from_pypi tox; }
project() {
  wheel
  cat > tox.ini << END
[testenv]
skip_install = true
set_env = PIP_INDEX_URL = $REGISTRY_URL
deps = dep
allowlist_externals = sh
commands = sh -c 'dep > answer'
END
}
job() { tox -e py; }
