//! What interactive Codex needs in a jail.

use std::ffi::OsString;

use gix::bstr::ByteSlice;

use crate::broker::Jail;
use crate::model::bytes::of_path;
use crate::model::env::directory_or;
use crate::model::files::{read_if_present, resolve};
use crate::model::text::{shell_word, show, warn};

pub fn prepare(arguments: &mut Vec<OsString>, jail: &Jail) {
    let Some(home) = directory_or("CODEX_HOME", ".codex").and_then(|home| resolve(&home).ok()) else { return };
    // It hands its commands to a daemon that all sessions share, which must be neither outside the jail nor in it.
    // An older Codex passes over the setting but not the option, so that goes only where a daemon has run.
    if !arguments.iter().any(|word| word == "--no-daemon") {
        let has_daemon = home.join("app-server-control").exists();
        arguments
            .insert(1, if has_daemon { "--no-daemon" } else { "--config=features.daemon_auto_start=false" }.into());
    }
    let (plan, config) = (jail.plan(), home.join("config.toml"));
    let meta_root = plan.checkout.repo.meta_root();
    let is_known = read_if_present(&config, 16 << 20)
        .is_ok_and(|text| text.is_some_and(|text| text.contains_str(of_path(meta_root))));
    if !is_known && !plan.is_writable(&config) {
        let allow = shell_word(&show(config));
        warn(format!(
            "Codex cannot save its trust in {} from the jail; trust it once outside, or pass --allow {allow}",
            show(meta_root)
        ));
    }
}
