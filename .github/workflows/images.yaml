# Tests the code, then the images and the chart on kind. A tag vVERSION publishes them to the
# container registry of the repository's owner.
name: Images and chart

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Tests whose data or servers are not here are skipped; the job "kind" runs the real ones.
      - run: make lint test

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - name: Make room for the images
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: azure/setup-helm@v5.0.0
        with:
          version: v4.2.0
      - uses: helm/kind-action@v1.14.0
        with:
          install_only: true
      - run: infra/kind/up.sh
      - run: helm test rovebench --kube-context kind-rovebench -n rovebench --logs --timeout 30m
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Run a sweep as a RayJob
        run: |
          grep -vE '^torch(vision)?==' infra/ray/requirements-cpu.txt | pip install --no-deps -r /dev/stdin .
          lab() { kubectl --context kind-rovebench -n rovebench "$@"; }
          lab port-forward service/rovebench-s3 8333 &
          rovebench data simulate --out photos --species 24
          for key in ACCESS_KEY_ID SECRET_ACCESS_KEY; do
            export "ROVEBENCH_S3_$key=$(lab get secret rovebench-s3 -o "jsonpath={.data.AWS_$key}" | base64 -d)"
          done
          export ROVEBENCH_S3_ENDPOINT_URL=http://127.0.0.1:8333 ROVEBENCH_STORAGE=s3://rovebench
          cat >sweep.yaml <<END
          {data: photos, loss: triplet, seeds: 1, backbone: test_resnet, pretrained: false,
           image_size: 32, batch_size: 16, epochs: 2}
          END
          rovebench job submit sweep.yaml --context kind-rovebench -n rovebench --follow
      - if: failure()
        run: kubectl --context kind-rovebench -n rovebench describe pods

  images:
    needs: [tests, kind]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
      - name: Make room for the images
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: azure/setup-helm@v5.0.0
        with:
          version: v4.2.0
      - name: Build every image, with RevBayes
        env:
          REVBAYES_SHA256: ${{ vars.REVBAYES_SHA256 }}
        run: |
          export REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"
          echo "REGISTRY=$REGISTRY" >>"$GITHUB_ENV"
          infra/build.sh --build-arg REVBAYES_SHA256 >"$RUNNER_TEMP/images"
      - name: Run what kind did not
        run: |
          docker run --rm --entrypoint rb "$(grep phylogeny: "$RUNNER_TEMP/images")" --version
          docker run --rm "$(grep ray: "$RUNNER_TEMP/images")" python -c 'import faiss, torchvision'
      - name: Publish
        if: github.ref_type == 'tag'
        env:
          TOKEN: ${{ github.token }}
        run: |
          grep -q ":${GITHUB_REF_NAME#v}\$" "$RUNNER_TEMP/images" ||
            { echo "The tag is not the version in pyproject.toml."; exit 1; }
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          xargs -n 1 docker push <"$RUNNER_TEMP/images"
          helm package charts/rovebench --destination "$RUNNER_TEMP"
          helm push "$RUNNER_TEMP"/rovebench-*.tgz "oci://$REGISTRY/charts"
