# shellcheck shell=bash
needs() { need_debian direnv; }
# Trusting an .envrc is the user's decision, so it is made outside.
project() {
  echo 'export NUMBER=42' > .envrc
  mkdir -p ~/.config/direnv
  printf '[whitelist]\nprefix = ["%s"]\n' "$LAB" > ~/.config/direnv/direnv.toml
}
job() { direnv exec . printenv NUMBER > answer; }
closed() { echo .local/share/direnv/allow/a; }
