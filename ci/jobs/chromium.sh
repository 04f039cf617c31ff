# shellcheck shell=bash
needs() { need_debian chromium; }
project() { echo '<body><script>document.body.textContent = 6 * 7</script>' > "$REGISTRY/index.html"; serve; }
# Chromium's own sandbox cannot start in a jail.
job() {
  chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --dump-dom "$REGISTRY_URL" > page
  grep -oP '<body>\K\d+' page > answer
}
closed() { echo .config/chromium/Default/Preferences; }
