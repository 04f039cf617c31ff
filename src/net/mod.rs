//! A network that is limited by name: looking names up, and the proxy. Whom to let through is not decided here.

pub mod http;
mod names;
mod proxy;
mod relay;
mod upstream;

pub use names::{Names, is_link_local};
pub use proxy::{Gate, HostDenial, Proxy};
