version: "2"

linters:
  default: standard
  enable: [depguard, revive]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
    # Imports point down this order: cmd, internal, report and onnx, train, solvers, nn,
    # then checkpoints, data and metrics, then kernels, then the leaves. Tests may
    # import anything.
    depguard:
      rules:
        leaves:
          files: ["${base-path}/internal/cachedir/**", "${base-path}/internal/hostmem/**", "${base-path}/internal/wire/**", "!$test"]
          deny:
            - pkg: github.com/quell/quell
        kernels:
          files: ["${base-path}/kernels/**", "!$test"]
          list-mode: lax
          allow: &leaves [github.com/quell/quell/internal/cachedir, github.com/quell/quell/internal/hostmem, github.com/quell/quell/internal/wire]
          deny:
            - pkg: github.com/quell/quell/checkpoints
            - pkg: github.com/quell/quell/data
            - pkg: github.com/quell/quell/metrics
            - pkg: github.com/quell/quell/nn
            - pkg: github.com/quell/quell/solvers
            - pkg: github.com/quell/quell/train
            - pkg: github.com/quell/quell/report
            - pkg: github.com/quell/quell/internal
        checkpoints-data-metrics:
          files: ["${base-path}/checkpoints/**", "${base-path}/data/**", "${base-path}/metrics/**", "!$test"]
          list-mode: lax
          allow: *leaves
          deny:
            - pkg: github.com/quell/quell/nn
            - pkg: github.com/quell/quell/solvers
            - pkg: github.com/quell/quell/train
            - pkg: github.com/quell/quell/report
            - pkg: github.com/quell/quell/internal
        nn:
          files: ["${base-path}/nn/**", "!$test"]
          list-mode: lax
          allow: *leaves
          deny:
            - pkg: github.com/quell/quell/solvers
            - pkg: github.com/quell/quell/train
            - pkg: github.com/quell/quell/report
            - pkg: github.com/quell/quell/internal
        solvers:
          files: ["${base-path}/solvers/**", "!$test"]
          list-mode: lax
          allow: *leaves
          deny:
            - pkg: github.com/quell/quell/train
            - pkg: github.com/quell/quell/report
            - pkg: github.com/quell/quell/internal
        train:
          files: ["${base-path}/train/**", "!$test"]
          list-mode: lax
          allow: *leaves
          deny:
            - pkg: github.com/quell/quell/report
            - pkg: github.com/quell/quell/internal
        report:
          files: ["${base-path}/report/**", "${base-path}/onnx/**", "!$test"]
          list-mode: lax
          allow: *leaves
          deny:
            - pkg: github.com/quell/quell/internal

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
