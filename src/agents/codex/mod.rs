//! The adapter for OpenAI's Codex. Its subagents share one jail.

mod hook;
mod variables;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use super::adapter::{Adapter, Launching, OwnSandbox};
use super::hooks::{HookDecision, HookEvent, HookReply, Hooks};
use super::wire;
use crate::core::base::Result;
use crate::core::base::bytes::of_path;
use crate::core::base::files::{read_if_present, resolve};
use crate::core::base::text::show;
use crate::env::directory_or;
use crate::wording::{shell_word, warn};

const MAX_CONFIG_SIZE: u64 = 16 << 20;

pub struct Codex;

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn prepare(&self, launch: &mut Launching<'_>) -> Result<()> {
        if launch.has_broker {
            launch.arguments.splice(1..1, hook::options()?);
        }
        let options = variables::options(launch, home().as_deref());
        launch.arguments.splice(1..1, options);

        // Only an interactive session uses the daemon, or asks whether to trust the project.
        if std::io::stdout().is_terminal()
            && let Some(home) = home()
        {
            let home = resolve(&home).unwrap_or(home);
            turn_daemon_off(launch.arguments, &home);
            warn_if_trust_cannot_be_saved(launch, &home.join("config.toml"));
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

    fn reply(&self, event: Option<&HookEvent>, decision: &HookDecision) -> HookReply {
        wire::reply(event, decision)
    }
}

fn home() -> Option<PathBuf> {
    directory_or("CODEX_HOME", ".codex")
}

/// Codex hands its commands to a daemon that all sessions share. A daemon outside the jail would
/// run them unconfined, and one inside would confine the other sessions.
fn turn_daemon_off(arguments: &mut Vec<OsString>, home: &Path) {
    if arguments.iter().any(|word| word == "--no-daemon") {
        return;
    }
    // An older Codex ignores the setting but fails on the option, so the option is given only
    // where a daemon has run.
    let has_had_daemon = home.join("app-server-control").exists();
    let option = if has_had_daemon {
        "--no-daemon"
    } else {
        "--config=features.daemon_auto_start=false"
    };
    arguments.insert(1, option.into());
}

fn warn_if_trust_cannot_be_saved(launch: &Launching<'_>, config: &Path) {
    let main_checkout = launch.main_checkout;
    let is_listed = match read_if_present(config, MAX_CONFIG_SIZE) {
        Ok(Some(text)) => text.contains_str(of_path(main_checkout)),
        // When in doubt, warn.
        Ok(None) | Err(_) => false,
    };
    if is_listed || (launch.is_writable)(config) {
        return;
    }

    warn(format!(
        "Codex cannot save its trust in {} from the jail; \
         trust it once outside, or pass --allow {}",
        show(main_checkout),
        shell_word(&show(config))
    ));
}
