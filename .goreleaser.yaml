# hack/release.sh runs this as a snapshot, which takes its version from VERSION and needs no tag, remote or token.
version: 2
project_name: bundleguard
dist: bin/goreleaser

snapshot:
  version_template: "{{ .Env.VERSION }}"

# The flags are those of hack/image.sh, so the image holds the same binary as the Linux archive.
builds:
  - main: ./cmd/bundleguard
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/bundleguard/bundleguard/internal/version.stamped={{ .Version }}"]

archives:
  - name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: ["*.md", docs]

krews:
  - name: bundleguard
    url_template: "{{ .Env.DOWNLOAD_URL }}/{{ .ArtifactName }}"
    short_description: Find out what is filling etcd
    description: |
      Says what etcd holds and who is writing to it, from a cluster or from a snapshot,
      and operates the webhook that keeps Rancher Fleet's rewrites out of etcd.
    skip_upload: true

# hack/release.sh sums the images and the chart too.
checksum:
  disable: true

release:
  disable: true
