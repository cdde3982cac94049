version: "2"
run:
  timeout: 20m
  build-tags: [realfleet, traces]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      # Imports run one way, as docs/architecture.md shows.
      rules:
        plumbing:
          files:
            - "**/dedupe/*.go"
            - "**/internal/{apimetrics,cmstore,etcdfile,input,kube,manifest,printers,rawjson,version}/**"
            - "!$test"
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/fleet
            - pkg: github.com/bundleguard/bundleguard/internal/config
            - pkg: github.com/bundleguard/bundleguard/internal/admission
        deciding:
          files:
            - "**/webhook/*.go"
            - "**/internal/{admission,budget,certs,config,fleet,pause,review,wake}/**"
            - "!$test"
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/audit
            - pkg: github.com/bundleguard/bundleguard/internal/cause
            - pkg: github.com/bundleguard/bundleguard/internal/churn
            - pkg: github.com/bundleguard/bundleguard/internal/history
            - pkg: github.com/bundleguard/bundleguard/internal/metrics
            - pkg: github.com/bundleguard/bundleguard/internal/adminapi
        below-commands:
          files: ["**/internal/**", "!**/internal/cmd/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/cmd
            - pkg: github.com/spf13
        only-serve-knows-the-server:
          files: ["**/internal/**", "!**/internal/cmd/serve/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/server
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
