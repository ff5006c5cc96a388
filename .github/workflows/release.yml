# Builds and tests the wheel. For a tag vVERSION it also publishes a release, from which scripts/obtain takes the wheel.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      options: --privileged # the tests enter bare systems with unshare and chroot
    defaults:
      run:
        shell: bash
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - id: build
        run: |
          wheel=$(scripts/wheel)
          echo "wheel=$wheel" >>"$GITHUB_OUTPUT"
      - if: github.ref_type == 'tag'
        name: Check that the tag is the version
        run: ls "dist/samebits-${GITHUB_REF_NAME#v}-"*.whl
      - run: scripts/test --wheel
        env:
          SAMEBITS_WHEEL: ${{ steps.build.outputs.wheel }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
