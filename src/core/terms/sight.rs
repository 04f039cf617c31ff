//! Which calls are trapped, beyond writes.

/// What the broker has to see, beyond writes. Each such call costs a round trip, so it sees them only when it must.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sight {
    /// Opens for reading.
    pub reads: bool,
    /// Messages that name an address.
    pub sends: bool,
    /// Whether no kernel rule stands behind the broker there, so that a call which it cannot read must fail.
    pub is_only_guard: bool,
}
