version: "2"

run:
  tests: true
  build-tags: [release]

linters:
  default: standard

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
