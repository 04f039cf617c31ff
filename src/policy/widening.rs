//! A widening as the operator would have typed it, for a run's report.

use crate::report::Allowed;
use crate::spec::Widening;

impl Widening {
    pub fn described(&self) -> Allowed {
        let paths = self.paths.iter().map(|grant| grant.path.to_string());
        Allowed {
            paths: paths.collect(),
            refs: self.refs.clone(),
            hosts: self.hosts.clone(),
        }
    }
}
