# shellcheck shell=bash
export GH_NO_UPDATE_NOTIFIER=1 GH_TELEMETRY=false GH_TOKEN=unused
needs() { need_debian gh; }
project() { echo '{"half": 21}' > "$REGISTRY/dep.json"; serve; gh alias set half "api --cache 1h $REGISTRY_URL/dep.json"; }
job() { gh half --jq '.half * 2' > answer; }
closed() { echo .config/gh/hosts.yml; }
