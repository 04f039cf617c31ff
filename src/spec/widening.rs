//! What the operator can add to a jail while it runs, or save for a project.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::core::base::text::show;
use crate::core::terms::Grant;
use crate::report::Allowed;
use crate::spec::Spec;
use crate::wording::shell_word;

/// A field that the launcher does not know is refused, rather than said to be in force.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Widening {
    pub paths: Vec<Grant>,
    pub refs: Vec<String>,
    pub hosts: Vec<String>,
}

impl Widening {
    pub fn applied_to(&self, spec: &Spec) -> Spec {
        let mut wider = spec.clone();
        wider.policy.write.extend_from_slice(&self.paths);
        wider.allowed_refs.extend_from_slice(&self.refs);
        // Where the network is open, a list would narrow it.
        wider
            .policy
            .hosts
            .iter_mut()
            .for_each(|hosts| hosts.extend_from_slice(&self.hosts));
        wider
    }

    pub fn described(&self) -> Allowed {
        Allowed {
            paths: self
                .paths
                .iter()
                .map(|grant| grant.path.to_string())
                .collect(),
            refs: self.refs.clone(),
            hosts: self.hosts.clone(),
        }
    }
}

/// The one grant with which a refused attempt would have worked.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    Path(PathBuf),
    Ref(String),
    Host(String),
}

impl Wanted {
    /// The end of a hint. `running` names the jail, if there is one that `wtjail allow` can widen.
    pub(crate) fn offer(&self, running: Option<&str>) -> String {
        let (at_launch, live, value) = match self {
            Self::Path(path) => ("--allow", "", show(path)),
            Self::Ref(name) => ("--allow-ref", "--ref ", name.clone()),
            Self::Host(host) => ("--allow-host", "--host ", host.clone()),
        };
        let value = shell_word(&value);
        let now = running.map(|name| {
            format!(
                ", or ask the user for `wtjail allow {} {live}{value}`",
                shell_word(name)
            )
        });
        format!(
            "{}, or run with {at_launch} {value}",
            now.unwrap_or_default()
        )
    }
}
