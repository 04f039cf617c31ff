//! Each toolchain builds a small project with a dependency, fills its cache, and causes no
//! violation.

use crate::lab::Lab;
use crate::needs::needs;

/// Runs `build` with the caches in their default places, and again where `variable` and XDG put
/// them.
#[track_caller]
fn builds(project: &str, build: &str, cache: &str, variable: &str) {
    for is_moved in [false, true] {
        let rustup =
            std::env::var("RUSTUP_HOME").unwrap_or(std::env::var("HOME").unwrap() + "/.rustup");
        let mut lab = Lab::new()
            .with("RUSTUP_HOME", &rustup)
            .with_own(|name| name == "RUSTUP_TOOLCHAIN")
            .given(project);
        for name in [
            variable,
            "XDG_CACHE_HOME",
            "XDG_DATA_HOME",
            "XDG_STATE_HOME",
        ]
        .into_iter()
        .filter(|_| is_moved)
        {
            let place = lab.expand(&format!("$LAB/elsewhere/{name}"));
            lab = lab.with(name, &place);
        }
        let run = lab.jail("--net none", build);
        assert_eq!(
            (run.code, run.each("path")),
            (Some(0), vec![]),
            "{}{}",
            run.stdout,
            run.stderr
        );
        lab.sh(&format!(
            r#"test -n "$(find "${{{variable}:-$HOME/{cache}}}" -type f)""#
        ));
    }
}

#[test]
fn cargo() {
    needs!(Program("cargo"), CC);
    let project = r#"cargo new -q --lib "$LAB/dep"
        (cd "$LAB/dep"; commit)
        cargo init -q --name app
        echo "dep = { git = 'file://$LAB/dep' }" >> Cargo.toml
        echo 'fn main() { print!("{}", dep::add(1, 2)) }' > src/main.rs
        rm -rf ~/.cargo"#;

    builds(
        project,
        "same $(cargo run -q) 3; cargo test -q",
        ".cargo/git",
        "CARGO_HOME",
    );
}

const NODE_PROJECT: &str = r#"mkdir "$LAB/package"
    echo '{"name": "dep", "version": "1.0.0", "bin": "cli.js"}' > "$LAB/package/package.json"
    printf '#!/usr/bin/env node\nconsole.log(3)' > "$LAB/package/cli.js"
    tar czf dep.tgz -C "$LAB" package
    echo '{"name": "app", "version": "1.0.0", "dependencies": {"dep": "file:./dep.tgz"}}' \
        > package.json"#;

#[test]
fn npm() {
    needs!(
        Probe("npm", "npm --version"),
        Program("npx"),
        Program("gzip")
    );
    builds(
        NODE_PROJECT,
        "npm install --offline --no-audit; same $(npx --offline dep) 3",
        ".npm",
        "npm_config_cache",
    );
}

#[test]
fn pnpm() {
    needs!(Pinned("pnpm", "10"), Program("node"), Program("gzip"));
    builds(
        NODE_PROJECT,
        "pnpm install --offline; same $(pnpm exec dep) 3",
        ".local/share/pnpm/store",
        "PNPM_HOME",
    );
}

#[test]
fn yarn() {
    needs!(Pinned("yarn", "1.22"), Program("gzip"));
    // With this variable yarn keeps its cache under HOME, even as root.
    builds(
        NODE_PROJECT,
        "export FAKEROOTKEY=1; yarn install --offline; same $(yarn -s run dep) 3",
        ".cache/yarn",
        "YARN_CACHE_FOLDER",
    );
}

/// A source archive whose build backend hands over a wheel. Installers cache what they build.
const PYTHON_PROJECT: &str = r#"mkdir -p "$LAB/dep-1.0/dep-1.0.dist-info"
    cd "$LAB/dep-1.0"
    echo 'print(3)' > dep.py
    info=dep-1.0.dist-info
    printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n' | tee PKG-INFO > $info/METADATA
    : > $info/RECORD
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
    python3 -m zipfile -c dep-1.0-py3-none-any.whl dep.py $info
    printf '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n' \
        > pyproject.toml
    printf '%s\n' 'import shutil' 'def build_wheel(to, *a, **k):' \
        '    return shutil.copy("dep-1.0-py3-none-any.whl", to).split("/")[-1]' > backend.py
    tar czf "$WT/dep-1.0.tar.gz" -C "$LAB" dep-1.0"#;

#[test]
fn pip() {
    needs!(
        PYTHON,
        Probe(
            "Python's venv and pip",
            "python3 -m venv v; v/bin/pip --version"
        ),
        Program("gzip")
    );
    builds(
        PYTHON_PROJECT,
        "python3 -m venv v; v/bin/pip install --no-index --find-links . dep; \
         same $(v/bin/python -m dep) 3",
        ".cache/pip",
        "PIP_CACHE_DIR",
    );
}

#[test]
fn uv() {
    needs!(PYTHON, Probe("uv", "uv --version"), Program("gzip"));
    builds(
        PYTHON_PROJECT,
        "uv venv v; uv pip install -p v --no-index --find-links . dep; \
         same $(v/bin/python -m dep) 3",
        ".cache/uv",
        "UV_CACHE_DIR",
    );
}

#[test]
fn go() {
    needs!(PYTHON, Probe("go", "go version"));
    let project = r#"cd "$LAB"
        dep=example.com/dep
        mkdir -p $dep@v1.0.0 proxy/$dep/@v
        echo "module $dep" | tee $dep@v1.0.0/go.mod > proxy/$dep/@v/v1.0.0.mod
        echo 'package dep; const N = 3' > $dep@v1.0.0/dep.go
        echo '{"Version": "v1.0.0"}' > proxy/$dep/@v/v1.0.0.info
        python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for file in sys.argv[2:]:
        archive.write(file)' proxy/$dep/@v/v1.0.0.zip $dep@v1.0.0/*
        cd "$WT"
        printf "module app\nrequire $dep v1.0.0\n" > go.mod
        echo "package main; import \"$dep\"; func main() { print(dep.N) }" > main.go"#;

    let build = "export GOPROXY=file://$LAB/proxy GONOSUMDB=* GOFLAGS='-mod=mod -modcacherw' \
        CGO_ENABLED=0; same $(go run . 2>&1 | tail -1) 3";
    builds(project, build, "go/pkg/mod", "GOMODCACHE");
}

#[test]
fn ccache() {
    needs!(CC, Probe("ccache 4", "ccache --print-stats"));
    let build = "ccache cc -c main.c; rm main.o; ccache cc -c main.c; \
        ccache --print-stats | grep -x 'direct_cache_hit.1'";
    builds(
        "echo 'int main(void) { return 0; }' > main.c; touch -d 2001-01-01 main.c",
        build,
        ".cache/ccache",
        "CCACHE_DIR",
    );
}
