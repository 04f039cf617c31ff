# shellcheck shell=bash
needs() { need_debian ruby ruby-bundler; }
project() {
  mkdir -p "$REGISTRY/gems" "$REGISTRY/source/lib"
  echo 'HALF = 21' > "$REGISTRY/source/lib/dep.rb"
  echo 'Gem::Specification.new("dep", "1") { |s| s.summary = "dep"; s.authors = ["a"]; s.files = ["lib/dep.rb"] }' > "$REGISTRY/source/dep.gemspec"
  gem build -C "$REGISTRY/source" dep.gemspec --silent --output "$REGISTRY/gems/dep-1.gem"
  gem generate_index --silent --directory "$REGISTRY"
  serve
  printf 'source "%s"\ngem "dep"\n' "$REGISTRY_URL" > Gemfile
}
job() {
  bundle config set --local path vendor/bundle
  bundle install
  bundle exec ruby -e 'require "dep"; puts HALF * 2' > answer
}
closed() { echo .bundle/config .gem/credentials; }
