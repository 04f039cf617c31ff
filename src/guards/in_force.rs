//! One jail's spec as guards read it. The operator can widen it while the jail runs.

use std::sync::{Arc, PoisonError, RwLock};

use crate::spec::Spec;
use crate::spec::host::HostRule;

pub struct JailRules {
    pub spec: Spec,
    /// The policy's hosts, with the groups expanded. `None` leaves the network open.
    pub hosts: Option<Vec<HostRule>>,
}

pub struct InForce(RwLock<Arc<JailRules>>);

impl InForce {
    pub fn new(rules: Arc<JailRules>) -> Self {
        Self(RwLock::new(rules))
    }

    /// The rules as they are now. They hold no lock, so a slow call does not keep the operator
    /// waiting.
    pub fn get(&self) -> Arc<JailRules> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn replace(&self, rules: JailRules) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(rules);
    }
}
