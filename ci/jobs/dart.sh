# shellcheck shell=bash
export DART_SUPPRESS_ANALYTICS=true
needs() { from_conda dart-sdk dart-sdk; }
project() {
  git init -q "$REGISTRY/dep"
  mkdir "$REGISTRY/dep/lib" bin
  printf 'name: dep\nenvironment: {sdk: ^3.0.0}\n' > "$REGISTRY/dep/pubspec.yaml"
  echo 'const half = 21;' > "$REGISTRY/dep/lib/dep.dart"
  git -C "$REGISTRY/dep" add -A
  git -C "$REGISTRY/dep" commit -qm dep
  printf 'name: app\nenvironment: {sdk: ^3.0.0}\ndependencies: {dep: {git: "%s"}}\n' "$REGISTRY/dep" > pubspec.yaml
  echo 'import "package:dep/dep.dart"; void main() => print(half * 2);' > bin/app.dart
}
job() { dart --suppress-analytics pub get; dart --suppress-analytics run bin/app.dart > answer; filled ~/.pub-cache/git; }
closed() { echo .pub-cache/bin/a .pub-cache/global_packages/a; }
