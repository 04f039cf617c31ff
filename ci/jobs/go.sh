# shellcheck shell=bash
export GOPATH=~/first:~/second GOPROXY=file://${REGISTRY-} GOSUMDB=off GOTOOLCHAIN=local CGO_ENABLED=0
needs() { from_toolchains; }
project() {
  local source=example.com/dep@v1.0.0 served=example.com/dep/@v
  printf 'module app\ngo 1.21\nrequire example.com/dep v1.0.0\n' > go.mod
  printf 'package main\nimport "example.com/dep"\nfunc main() { println(dep.Half * 2) }\n' > main.go
  (
    cd "$REGISTRY" || exit
    mkdir -p $source $served
    echo 'module example.com/dep' | tee $source/go.mod > $served/v1.0.0.mod
    printf 'package dep\nconst Half = 21\n' > $source/dep.go
    python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.argv[2:]: archive.write(name)' $served/v1.0.0.zip $source/*
  )
}
job() { go mod tidy; go build; ./app 2> answer; filled ~/first/pkg/mod ~/.cache/go-build; }
closed() { echo first/bin/a second/pkg/mod/a; }
