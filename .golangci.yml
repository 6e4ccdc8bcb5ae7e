version: "2"

run:
  allow-serial-runners: true
  build-tags: [aws, manual]
  timeout: 10m

linters:
  enable: [depguard, errorlint, forbidigo, lll, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  exclusions:
    rules:
      - {linters: [forbidigo], path: '_test\.go$|^(test|scripts|examples)/'}
      - {linters: [forbidigo], source: '"/proc/'}
  settings:
    depguard:
      rules:
        facades:
          files: ['**/internal/**', '**/cmd/ssm-*/**']
          deny:
            - {pkg: github.com/ssm-proxy/ssm-proxy/proxy, desc: It is a facade for other programs.}
            - {pkg: github.com/ssm-proxy/ssm-proxy/wsstream, desc: It is a facade for other programs.}
        client:
          files: ['$all', '!$test', '!**/internal/client/**', '!**/cmd/ssm-proxy/**', '!**/test/**']
          deny: [{pkg: github.com/ssm-proxy/ssm-proxy/internal/client, desc: Move what is shared out of the client.}]
        gateway:
          files: ['$all', '!$test', '!**/internal/gateway/**', '!**/cmd/ssm-gatewayd/**', '!**/test/**']
          deny: [{pkg: github.com/ssm-proxy/ssm-proxy/internal/gateway, desc: Move what is shared out of the gateway.}]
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
