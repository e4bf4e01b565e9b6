# A tag such as v0.1.0 publishes Linux binaries and two images for both platforms: 0.1.0 and
# 0.1.0-drop-in.
#
# The repository needs the variable IMAGE (such as owner/ebbcache), the secrets REGISTRY_USER and
# REGISTRY_TOKEN, and the variable REGISTRY unless the image goes to Docker Hub.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}
  IMAGE: ${{ vars.IMAGE }}
  TAG: ${{ github.ref_name }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the images, and take the binary from one
        run: |
          docker build --file deploy/Dockerfile --tag ebbcache .
          docker cp "$(docker create ebbcache):/usr/local/bin/ebbcache" ebbcache
          test "$(docker run --rm ebbcache --version)" = "ebbcache ${TAG#v}"
          docker build --file deploy/Dockerfile --target drop-in --tag ebbcache-drop-in .
          test "$(docker run --rm ebbcache-drop-in --version)" = "ebbcache ${TAG#v}"
      - name: Test that binary
        run: |
          rustup toolchain install 1.95 --profile minimal
          EBBCACHE_BIN=$PWD/ebbcache cargo +1.95 test --locked --package ebbcache-tests
      - name: Pack them
        run: |
          tar -czf "ebbcache-${TAG#v}-linux-$ARCH.tar.gz" ebbcache LICENSE README.md docs deploy
          docker save --output "image-$ARCH.tar" ebbcache ebbcache-drop-in
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: |
            ebbcache-*.tar.gz
            image-*.tar

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_TOKEN }}
      - name: Push the images
        run: |
          image=${REGISTRY:+$REGISTRY/}${IMAGE:?set the repository variable IMAGE}:${TAG#v}
          for arch in x86_64 aarch64; do
            docker load --input "image-$arch.tar"
            for kind in "" -drop-in; do
              docker tag "ebbcache$kind" "$image$kind-$arch"
              docker push "$image$kind-$arch"
            done
          done
          for tag in "$image" "$image-drop-in"; do
            docker buildx imagetools create --tag "$tag" "$tag-x86_64" "$tag-aarch64"
          done
      - name: Publish the binaries
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum ebbcache-*.tar.gz >SHA256SUMS
          gh release create "$TAG" --verify-tag --generate-notes ebbcache-*.tar.gz SHA256SUMS
