# Copy to .github/workflows/. It expects samebits as a submodule at third_party/samebits; `uses: OWNER/samebits@REF`
# needs none. At a release the action uses its wheel. At another commit it compiles, unless you give it a `wheel`.
name: samebits
on: [push, pull_request]
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: ./third_party/samebits
        with:
          targets: scenarios
          shard: ${{ matrix.shard }}/2
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: samebits-${{ matrix.shard }}
          path: samebits-reports
