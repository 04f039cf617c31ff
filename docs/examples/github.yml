# Put an x86_64 archive from ci/dist where the runner can fetch it, and set the
# repository variables WTJAIL_ARCHIVE_URL and WTJAIL_ARCHIVE_SHA256.
name: Jailed tests
on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # The jail can read the checkout's git config, where the token would be kept.
          persist-credentials: false

      - name: Install wtjail
        env:
          URL: ${{ vars.WTJAIL_ARCHIVE_URL }}
          SHA256: ${{ vars.WTJAIL_ARCHIVE_SHA256 }}
        run: |
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/wtjail.tar.gz" "$URL"
          echo "$SHA256  $RUNNER_TEMP/wtjail.tar.gz" | sha256sum --check
          sudo tar -xf "$RUNNER_TEMP/wtjail.tar.gz" -C /usr/local --strip-components 1 --no-overwrite-dir
          wtjail doctor

      - name: Test
        run: >
          wtjail --in-place --policy ci --net none --timeout 20m --fail-on-violation
          --report "$RUNNER_TEMP/wtjail.json" -- make test

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: wtjail-report
          path: ${{ runner.temp }}/wtjail.json
