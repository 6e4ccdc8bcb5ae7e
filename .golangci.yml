version: "2"

run:
  allow-serial-runners: true
  build-tags: [aws, manual]
  timeout: 10m

linters:
  enable: [errorlint, forbidigo, lll, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  exclusions:
    rules:
      - {linters: [forbidigo], path: '_test\.go$|^(test|scripts|examples)/'}
      - {linters: [forbidigo], source: '"/proc/'}
  settings:
    forbidigo:
      forbid:
        - {pattern: '^os\.ReadFile$', msg: Every file has a size limit. Use bounded.ReadFile.}
    lll:
      line-length: 120
    misspell:
      mode: restricted

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ssm-proxy/ssm-proxy]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
