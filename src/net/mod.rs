//! A network that is limited by host name: looking names up, and the proxy.
//!
//! Which hosts a jail may reach is not decided here. The proxy asks a `Gate`, and relies on the
//! broker to refuse connections that go around it.

mod body;
mod connect;
mod forward;
pub mod http;
#[cfg(test)]
mod http_tests;
mod names;
mod proxy;
mod relay;
mod upstream;

pub use names::{Names, is_link_local};
pub use proxy::{Gate, HostDenial, Proxy};
