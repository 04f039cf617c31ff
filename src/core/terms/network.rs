//! The limit on the network that the kernel enforces.

use serde::{Deserialize, Serialize};

/// How much of the network a jail may use.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Network {
    /// The whole network.
    #[default]
    Open,
    /// Nothing but TCP to these ports. An empty list is `--net none`.
    Only(Vec<u16>),
}

#[cfg(feature = "launcher")]
impl Network {
    pub(crate) fn allows(&self, port: u16) -> bool {
        match self {
            Self::Open => true,
            Self::Only(ports) => ports.contains(&port),
        }
    }
}
