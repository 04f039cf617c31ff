//! OpenAI's Codex.

mod hook;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use super::hooks::{Decision, HookEvent, Hooks, Reply};
use super::{Adapter, Launching, OwnSandbox, wire};
use crate::core::base::Result;
use crate::core::base::bytes::of_path;
use crate::core::base::files::{read_if_present, resolve};
use crate::core::base::text::show;
use crate::env::directory_or;
use crate::wording::{shell_word, warn};

pub struct Codex;

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn profile(&self) -> &'static str {
        include_str!("../../../policies/codex.toml")
    }

    fn package(&self) -> &'static str {
        "@openai/codex"
    }

    fn homes(&self) -> Vec<PathBuf> {
        home().into_iter().collect()
    }

    fn prepare(&self, launch: &mut Launching<'_>) -> Result<()> {
        if launch.has_broker {
            launch.arguments.splice(1..1, hook::options()?);
        }
        let home = home().and_then(|home| resolve(&home).ok());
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

impl Hooks for Codex {
    fn parse(&self, input: Vec<u8>) -> Result<HookEvent> {
        wire::parse(input, hook::effect_of)
    }

    fn reply(&self, event: Option<&HookEvent>, decision: &Decision) -> Reply {
        wire::reply(event, decision)
    }
}

fn home() -> Option<PathBuf> {
    directory_or("CODEX_HOME", ".codex")
}

/// It hands its commands to a daemon that all sessions share, which must be neither outside the jail nor in it.
fn keep_from_daemon(arguments: &mut Vec<OsString>, home: &Path) {
    if !arguments.iter().any(|word| word == "--no-daemon") {
        // An older Codex passes over the setting but not the option, so that goes only where a daemon has run.
        let has_daemon = home.join("app-server-control").exists();
        arguments.insert(
            1,
            if has_daemon {
                "--no-daemon"
            } else {
                "--config=features.daemon_auto_start=false"
            }
            .into(),
        );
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
