# shellcheck shell=bash
export DENO_NO_UPDATE_CHECK=1
needs() { from_conda deno deno; }
project() {
  echo 'export const half = 21;' > "$REGISTRY/dep.js"
  serve
  echo "import { half } from '$REGISTRY_URL/dep.js'; const whole: number = half * 2; console.log(whole);" > main.ts
}
job() { deno fmt main.ts; deno run --allow-import main.ts > answer; filled ~/.cache/deno; }
