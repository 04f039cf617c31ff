//! The files that wtjail 0.2 stores are still understood. The samples are in `tests/fixtures/v0.2`.
//!
//! wtjail 0.2.0 wrote all but the TOML ones, which have every key that it added. `samples` says how
//! they are put into a lab. The names of files and directories are part of each format, so the
//! tests spell them out.

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../../fixtures/v0.2/", $name))
    };
}

mod agents;
mod configuration;
mod history;
mod ownership;
mod running_jails;
mod workspaces;

use crate::lab::Lab;

/// Makes this user's own directory under `wtjail/NAME` in the git directory, and returns its path.
fn private_dir(lab: &Lab, name: &str) -> String {
    lab.sh(&format!(
        r#"dir=$MAIN/.git/wtjail/{name}/$UID
        mkdir -p "$dir"
        chmod 700 "$dir"
        echo "$dir""#
    ))
}

/// What `text` is called in a file's name: the start of its id as a SHA-256 git blob.
fn digest(lab: &Lab, text: &str) -> String {
    let text = lab.expand(text);
    let blob = format!("blob {}\0{text}", text.len());
    lab.feed("sha256sum | cut -c -16", &blob)
}
