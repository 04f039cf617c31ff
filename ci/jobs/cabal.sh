# shellcheck shell=bash
needs() { need_debian ghc cabal-install; }
project() {
  mkdir ~/.cabal "$REGISTRY/dep-1"
  echo 'jobs: 1' > ~/.cabal/config
  printf 'cabal-version: 2.0\nname: dep\nversion: 1\nbuild-type: Simple\nlibrary\n  exposed-modules: Dep\n  build-depends: base\n' > "$REGISTRY/dep-1/dep.cabal"
  printf 'module Dep where\nhalf = 21\n' > "$REGISTRY/dep-1/Dep.hs"
  tar -C "$REGISTRY" --format ustar -czf "$REGISTRY/dep-1.tar.gz" dep-1
  echo "packages: . $REGISTRY/dep-1.tar.gz" > cabal.project
  printf 'cabal-version: 2.0\nname: app\nversion: 1\nbuild-type: Simple\nexecutable app\n  main-is: Main.hs\n  build-depends: base, dep\n' > app.cabal
  printf 'import Dep\nmain = print (half * 2)\n' > Main.hs
}
job() { cabal run -v0 app > answer; filled ~/.cabal/store; }
closed() { echo .cabal/bin/a .cabal/config; }
options() { echo --allow ~/.cabal/store; }
