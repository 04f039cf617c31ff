//! `wtjail land`: its options in, and its outcome out.

use serde::Serialize;

use super::args::LandArgs;
use super::fleet::Fleet;
use super::output;
use super::workspace::teardown_spec;
use crate::core::base::{Error, Result};
use crate::core::terms::RunId;
use crate::spec::Spec;
use crate::workspace::land::{self, Landing, LandingCheck, LandingCode, NotLanded, Style};
use crate::workspace::{Caution, RemovalTerms};

#[derive(Default, Serialize)]
struct LandJson {
    landed: bool,
    commit: Option<String>,
    code: Option<LandingCode>,
    reason: Option<String>,
    conflicts: Vec<String>,
    check_run: Option<RunId>,
}

pub fn run(options: &LandArgs) -> Result<bool> {
    let name = &options.name;
    let Fleet { config, workspaces } = Fleet::open("land", name)?;

    let mut check = None;
    if let Some(command) = options.check.as_ref().or(config.workspace.check.as_ref()) {
        if command.trim().is_empty() {
            return Err(Error::config("workspace.check is blank").remedy("leave the key out"));
        }
        let mut spec = Spec::load(&options.grants.selection(None), &config)?;
        spec.timeout = options.timeout;
        check = Some(LandingCheck::new(command, spec));
    }
    let teardown = teardown_spec(&options.grants, &config)?;
    let landing = Landing {
        name,
        style: if options.squash {
            Style::Squash
        } else {
            Style::Merge
        },
        message: options.message.as_deref(),
        check,
        keeps_workspace: options.keep,
        removal: RemovalTerms {
            caution: Caution::KeepWork,
            retention: config.retention,
            teardown: teardown.as_ref(),
        },
    };

    let outcome = land::land(&workspaces, &landing);
    let mut json = LandJson {
        check_run: landing.check.as_ref().and_then(LandingCheck::run_id),
        ..LandJson::default()
    };
    let (code, why) = match outcome {
        Ok(landed) => {
            json.landed = true;
            json.commit = Some(landed.commit().to_string());
            let short_id = landed.commit().to_hex_with_len(7).to_string();
            let line = format!("{name} has landed on {}, at {short_id}", landed.target());
            options.format.print(&json, || vec![line])?;
            return Ok(true);
        }
        Err(NotLanded::Refused {
            code,
            why,
            conflicts,
        }) => {
            json.conflicts = conflicts;
            (code, why)
        }
        Err(NotLanded::Overtaken) => {
            let why = Error::repository("a branch moved each time that it was merged");
            (
                LandingCode::Blocked,
                why.remedy("land it again when it is quiet"),
            )
        }
        Err(NotLanded::Failed(error)) => return Err(error),
    };

    json.code = Some(code);
    json.reason = Some(why.message.clone());
    output::error(&why.at(format!("{name} was not landed")));
    options.format.print_if_json(&json)?;
    Ok(false)
}
