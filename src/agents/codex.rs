//! OpenAI's Codex.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;

use gix::bstr::ByteSlice;

use super::{Adapter, Launching, OwnSandbox};
use crate::model::Result;
use crate::model::bytes::of_path;
use crate::model::env::directory_or;
use crate::model::files::{read_if_present, resolve};
use crate::model::text::{shell_word, show, warn};

pub struct Codex;

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn profile(&self) -> &'static str {
        include_str!("../../policies/codex.toml")
    }

    /// Only interactive Codex needs anything.
    fn prepare(&self, launch: &mut Launching<'_>) -> Result<()> {
        let home = directory_or("CODEX_HOME", ".codex").and_then(|home| resolve(&home).ok());
        if let Some(home) = home.filter(|_| std::io::stdout().is_terminal()) {
            keep_from_daemon(launch.arguments, &home);
            warn_of_trust(launch, &home.join("config.toml"));
        }
        Ok(())
    }

    fn own_sandbox(&self) -> Option<OwnSandbox> {
        Some(OwnSandbox {
            programs: &["bwrap", "codex-linux-sandbox"],
            how_to_turn_off: "Codex: --dangerously-bypass-approvals-and-sandbox",
        })
    }
}

/// It hands its commands to a daemon that all sessions share, which must be neither outside the jail nor in it.
fn keep_from_daemon(arguments: &mut Vec<OsString>, home: &Path) {
    if !arguments.iter().any(|word| word == "--no-daemon") {
        // An older Codex passes over the setting but not the option, so that goes only where a daemon has run.
        let has_daemon = home.join("app-server-control").exists();
        arguments
            .insert(1, if has_daemon { "--no-daemon" } else { "--config=features.daemon_auto_start=false" }.into());
    }
}

fn warn_of_trust(launch: &Launching<'_>, config: &Path) {
    let is_known = read_if_present(config, 16 << 20)
        .is_ok_and(|text| text.is_some_and(|text| text.contains_str(of_path(launch.meta_root))));
    if !is_known && !(launch.is_writable)(config) {
        warn(format!(
            "Codex cannot save its trust in {} from the jail; trust it once outside, or pass --allow {}",
            show(launch.meta_root),
            shell_word(&show(config))
        ));
    }
}
