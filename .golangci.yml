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
        dedupe:
          files: ["**/dedupe/*.go", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/fleet
            - pkg: github.com/bundleguard/bundleguard/internal/admission
            - pkg: github.com/bundleguard/bundleguard/internal/record
            - pkg: github.com/bundleguard/bundleguard/internal/server
            - pkg: github.com/bundleguard/bundleguard/internal/diagnose
            - pkg: github.com/bundleguard/bundleguard/internal/cli
            - pkg: github.com/bundleguard/bundleguard/internal/kube
        text:
          files: ["**/internal/text/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/fleet
            - pkg: github.com/bundleguard/bundleguard/internal/admission
            - pkg: github.com/bundleguard/bundleguard/internal/record
            - pkg: github.com/bundleguard/bundleguard/internal/server
            - pkg: github.com/bundleguard/bundleguard/internal/diagnose
            - pkg: github.com/bundleguard/bundleguard/internal/cli
            - pkg: github.com/bundleguard/bundleguard/internal/kube
        fleet:
          files: ["**/internal/fleet/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/server
            - pkg: github.com/bundleguard/bundleguard/internal/diagnose
            - pkg: github.com/bundleguard/bundleguard/internal/cli
        admission:
          files: ["**/internal/admission/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/record
            - pkg: github.com/bundleguard/bundleguard/internal/server
            - pkg: github.com/bundleguard/bundleguard/internal/diagnose
            - pkg: github.com/bundleguard/bundleguard/internal/cli
            - pkg: flag
            - pkg: github.com/spf13
        record:
          files: ["**/internal/record/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/server
            - pkg: github.com/bundleguard/bundleguard/internal/diagnose
            - pkg: github.com/bundleguard/bundleguard/internal/cli
        server:
          files: ["**/internal/server/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/diagnose
            - pkg: github.com/bundleguard/bundleguard/internal/cli
        diagnose:
          files: ["**/internal/diagnose/**", "!$test"]
          deny:
            - pkg: github.com/bundleguard/bundleguard/internal/cli
            - pkg: github.com/spf13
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
