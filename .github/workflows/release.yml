name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq valgrind
      - run: ci/package dist
      - name: Attach the tarball and the wheel to the tag's release
        run: |
          test -e "dist/actprof-${GITHUB_REF_NAME#v}-x86_64-linux-gnu.tar.gz"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
