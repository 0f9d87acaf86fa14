name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: ci
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml
          grep -qxF "appVersion: $version" charts/marline/Chart.yaml
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker build --tag "$IMAGE:$VERSION" .
          docker push "$IMAGE:$VERSION"
      - name: Push the chart, pointed at that image
        run: |
          sed -i "s|^  repository: marline$|  repository: $IMAGE|" charts/marline/values.yaml
          helm package charts/marline --version "$VERSION" --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/marline-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Publish the binary and the manifests
        run: |
          docker cp "$(docker create "$IMAGE:$VERSION"):/usr/local/bin/marline" dist/marline-linux-amd64
          helm template marline charts/marline --namespace marline-system >dist/marline.yaml
          (cd dist && sha256sum marline* >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --generate-notes --verify-tag
