version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    forbidigo:
      forbid:
        - pattern: \.EstimateDiskUsage
          msg: it races with compactions; use disk.Usage
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Every event has this method; only those that are requests can be rejected.
      - path: internal/txn/
        linters: [unparam]
        text: '\.apply - result 0'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
