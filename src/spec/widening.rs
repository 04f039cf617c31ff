//! What the operator can add to a jail while it runs, or save for a project.

use serde::{Deserialize, Serialize};

use super::Spec;
use crate::core::terms::Grant;

/// What one `wtjail allow` adds.
///
/// A launcher refuses a field that it does not know, so it never reports that field as in force.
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

        // Without a list every host is open, and starting one would narrow the jail.
        if let Some(hosts) = &mut wider.policy.hosts {
            hosts.extend_from_slice(&self.hosts);
        }
        wider
    }
}
