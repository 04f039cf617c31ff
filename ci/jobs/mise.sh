# shellcheck shell=bash
export MISE_OFFLINE=1 MISE_DISABLE_UPDATE_WARNING=1
needs() { from_conda mise mise; }
# Trusting a mise.toml is the user's decision, so it is made outside.
project() {
  printf '[env]\nNUMBER = "42"\n[tasks.build]\nrun = "printenv NUMBER > answer"\n' > mise.toml
  mise settings add trusted_config_paths "$LAB"
}
job() { mise run build; }
closed() { echo .local/state/mise/trusted-configs/a .local/share/mise/shims/a; }
