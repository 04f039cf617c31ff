# shellcheck shell=bash
needs() { from_pypi poetry; }
project() {
  wheel
  cat > pyproject.toml << END
[tool.poetry]
package-mode = false
dependencies = { python = "^3.9", dep = "1" }
source = [{ name = "local", url = "$REGISTRY_URL" }]
END
}
job() { poetry install; poetry run dep > answer; filled ~/.cache/pypoetry/virtualenvs; }
