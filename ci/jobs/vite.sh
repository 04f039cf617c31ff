# shellcheck shell=bash
needs() { from_npm vite@8.4.5; }
project() {
  echo '<script type="module" src="/main.ts"></script>' > index.html
  echo 'const half: number = 21; console.log(half * 2);' > main.ts
  echo 'export default { build: { modulePreload: false } };' > vite.config.mjs
}
job() {
  vite --host 127.0.0.1 --port 5173 --strictPort &
  await busybox wget -qO served.js http://127.0.0.1:5173/main.ts
  kill $!
  grep -q 'half = 21' served.js
  vite build
  node dist/assets/index-*.js > answer
}
