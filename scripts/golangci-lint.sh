#!/usr/bin/env bash
# Runs the project's version of golangci-lint, building it into bin/ if it is not
# installed. Its licence and its 200 modules are why it is not in go.mod.
set -euo pipefail

version=2.15.0
bin="$(cd "$(dirname "$0")/.." && pwd)/bin"

for linter in golangci-lint "$bin/golangci-lint"; do
	if [[ "$("$linter" version --short 2>/dev/null)" == "$version" ]]; then
		exec "$linter" "$@"
	fi
done
echo "Building golangci-lint $version into $bin" >&2
GOBIN="$bin" go install -ldflags='-s -w' "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
exec "$bin/golangci-lint" "$@"
