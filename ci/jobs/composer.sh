# shellcheck shell=bash
needs() { need_debian composer; }
project() {
  mkdir "$REGISTRY/dep"
  echo '<?php const HALF = 21;' > "$REGISTRY/dep/dep.php"
  tar -C "$REGISTRY" -cf "$REGISTRY/dep.tar" dep
  serve
  cat > composer.json << END
{"require": {"example/dep": "1.0.0"}, "config": {"secure-http": false}, "repositories": [{"packagist.org": false},
  {"type": "package", "package": {"name": "example/dep", "version": "1.0.0", "autoload": {"files": ["dep.php"]},
    "dist": {"type": "tar", "url": "$REGISTRY_URL/dep.tar"}}}]}
END
}
job() { composer install --no-interaction; php -r 'require "vendor/autoload.php"; echo HALF * 2;' > answer; }
closed() { echo .config/composer/auth.json .composer/vendor/bin/a; }
