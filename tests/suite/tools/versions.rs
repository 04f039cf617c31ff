//! A project that pins a missing toolchain installs it, from a mirror that the test makes.

use crate::lab::Lab;
use crate::needs::needs;

/// A mirror of two releases of Rust, whose `rustc` only prints its version.
const RUST_MIRROR: &str = r#"mkdir -p "$LAB/mirror/dist"; cd "$LAB/mirror/dist"
    host=$(rustup show 2> /dev/null | sed -n 's/^Default host: //p')
    for version in 1.50.0 1.51.0; do
        mkdir -p $version/rustc/bin
        printf '#!/bin/sh\necho rustc %s\n' $version > $version/rustc/bin/rustc
        chmod +x $version/rustc/bin/rustc
        echo file:bin/rustc > $version/rustc/manifest.in
        echo rustc > $version/components; echo 3 > $version/rust-installer-version
        tar czf $version.tar.gz $version

        package() {
            printf '%s\n' "[pkg.$1]" "version = '$version'" "[pkg.$1.target.$host]" \
                'available = true' "url = 'file://$PWD/$version.tar.gz'" \
                "hash = '$(sha256sum < $version.tar.gz | cut -c-64)'"
        }
        {
            printf '%s\n' "manifest-version = '2'" "date = '2021-01-01'"
            package rustc; package rust
            echo "components = [{ pkg = 'rustc', target = '$host' }]"
            printf '%s\n' '[profiles]' "default = ['rustc']" "minimal = ['rustc']"
        } > channel-rust-$version.toml
        sha256sum channel-rust-$version.toml > channel-rust-$version.toml.sha256
    done"#;

/// A mirror of three releases of Python, each of which is this machine's own.
const PYTHON_MIRROR: &str = r#"mkdir -p "$LAB/mirror"; cd "$LAB/mirror"
    /usr/bin/python3 - << 'END'
import json, os, platform, sys, sysconfig, tarfile
minor = sys.version_info.minor
data = __import__(sysconfig._get_sysconfigdata_name())
with open("data.py", "w") as file:
    file.write('# system configuration generated and used by the sysconfig module\n')
    file.write('build_time_vars = {"prefix": "/install"}\n')
with tarfile.open("python.tar.gz", "w:gz", compresslevel=1) as archive:
    archive.add(os.path.realpath(sys.executable), f"python/bin/python3.{minor}")
    archive.add("data.py", f"python/lib/python3.{minor}/{os.path.basename(data.__file__)}")
releases = {
    f"cpython-3.{minor}.{patch}-linux-{platform.machine()}-gnu": {
        "name": "cpython", "arch": {"family": platform.machine(), "variant": None},
        "os": "linux", "libc": "gnu", "major": 3, "minor": minor, "patch": patch,
        "prerelease": "", "url": "file://" + os.path.abspath("python.tar.gz"),
        "sha256": None, "variant": None,
    }
    for patch in (90, 91, 92)
}
json.dump(releases, open("releases.json", "w"))
open("minor", "w").write(f"3.{minor}")
END"#;

#[test]
fn rustup() {
    needs!(Program("rustup"), Program("gzip"));
    let lab = Lab::new().given(RUST_MIRROR);
    let mirror = lab.expand("file://$LAB/mirror");
    let lab = lab.with("RUSTUP_DIST_SERVER", &mirror).given(
        r#"rustup toolchain install --no-self-update 1.50.0
        printf '[toolchain]\nchannel = "1.51.0"\n' > rust-toolchain.toml"#,
    );

    lab.works_with(
        "--net none",
        r#"same "$(rustc 2> /dev/null)" 'rustc 1.51.0'"#,
    );
    let run = lab.jail("", "rustup toolchain uninstall 1.50.0");
    run.hints("may add to");
    assert_eq!(run.offered(), None);
    lab.sh(r#"same "$(rustc +1.50.0; rustc +1.51.0)" $'rustc 1.50.0\nrustc 1.51.0'"#);
}

#[test]
fn uv() {
    needs!(Program("/usr/bin/python3"), Probe("uv", "uv --version"));
    let lab = Lab::new().given(PYTHON_MIRROR);
    let releases = lab.expand("$LAB/mirror/releases.json");
    let minor = lab.sh(r#"cat "$LAB/mirror/minor""#);
    let lab = lab
        .with("UV_PYTHON_DOWNLOADS_JSON_URL", &releases)
        .with("MINOR", &minor);

    // The first makes the store, and the others find another's versions in it.
    lab.works_with("--net none", "uv python install $MINOR.90");
    let in_sibling = r#"--net none --worktree "$SIB""#;
    for script in [
        "uv python install $MINOR.91",
        "echo $MINOR.92 > .python-version; uv venv -q; .venv/bin/python -c pass",
    ] {
        let run = lab.jail(in_sibling, script);
        assert_eq!(
            (run.code, run.each("path")),
            (Some(0), vec![]),
            "{}",
            run.stderr
        );
    }

    let run = lab.jail(in_sibling, "uv python uninstall $MINOR.90");
    run.hints("may add to");
    lab.sh(
        r#"cd ~/.local/share/uv/python; cpython-$MINOR.90-*/bin/python$MINOR -c pass
        says "$MINOR.90" readlink cpython-$MINOR-*
        says "$MINOR.92" readlink -f "$SIB/.venv/bin/python""#,
    );
}
