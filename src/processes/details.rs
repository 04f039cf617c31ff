//! What `/proc` says about a caller beyond its identity: its arguments, its variables and its
//! parent.
//!
//! A process can forge most of this. It sorts calls into commands and chooses hints, and guards use
//! it only to stop mistakes.

use std::fs::File;

use nix::unistd::Pid;

use super::stat::ProcessStat;
use crate::core::base::Ignore;
use crate::core::base::files::read_at_most;
use crate::core::base::text::from_bytes;
use crate::core::call::Caller;

const MAX_COMMAND_LINE: usize = 64 << 10;
const MAX_ENVIRONMENT: u64 = 8 << 20;

/// Its whole command line, word by word. One that cannot be read has no words.
pub fn arguments(caller: &Caller<'_>) -> Vec<String> {
    let Some(line) = caller
        .start_of("cmdline", MAX_COMMAND_LINE)
        .ignore("reading a command line")
    else {
        return Vec::new();
    };
    let line = line.strip_suffix(b"\0").unwrap_or(&line);
    line.split(|&byte| byte == 0).map(from_bytes).collect()
}

/// A variable that it was started with. Returns `None` also if its variables cannot be read.
pub fn variable(caller: &Caller<'_>, name: &str) -> Option<Vec<u8>> {
    let file = File::from(caller.open("environ").ok()?);
    let environment = read_at_most(file, MAX_ENVIRONMENT).ignore("reading a caller's variables")?;

    let prefix = format!("{name}=");
    let mut assignments = environment.split(|&byte| byte == 0);
    let value = assignments.find_map(|assignment| assignment.strip_prefix(prefix.as_bytes()))?;
    Some(value.to_vec())
}

/// The id of its process; or its thread's, if it has gone.
pub fn process_id(caller: &Caller<'_>) -> u32 {
    caller
        .process_id()
        .unwrap_or(caller.thread.as_raw().unsigned_abs())
}

/// One process, told from any later one that gets its id.
#[derive(Clone, Copy, Default, Eq, Hash, PartialEq)]
pub struct ProcessKey {
    pub id: u32,
    /// In clock ticks since boot.
    started: u64,
}

impl ProcessKey {
    pub fn of(caller: &Caller<'_>) -> Self {
        let id = process_id(caller);
        let main_thread = Caller::new(caller.proc, Pid::from_raw(id.cast_signed()));
        let started = lineage(&main_thread).map_or(0, |lineage| lineage.started);
        Self { id, started }
    }
}

/// Where a thread comes from.
pub struct Lineage<'a> {
    /// When it started, in clock ticks since boot.
    pub started: u64,
    pub parent: Caller<'a>,
}

pub fn lineage<'a>(caller: &Caller<'a>) -> Option<Lineage<'a>> {
    let stat = ProcessStat::parse(&caller.start_of("stat", 1024).ok()?)?;
    Some(Lineage {
        started: stat.started,
        parent: Caller::new(caller.proc, Pid::from_raw(stat.parent)),
    })
}

/// The sum of the numbers that `names` have in lines such as `VmSwap: 12 kB`. Returns `None` if
/// there is no such line.
pub fn sum_of_fields(text: &[u8], names: &[&str]) -> Option<u64> {
    let number_in = |line: &[u8]| {
        let (name, value) = str::from_utf8(line).ok()?.split_once(':')?;
        let number = value
            .split_whitespace()
            .next()
            .filter(|_| names.contains(&name))?;
        number.parse::<u64>().ok()
    };
    let numbers = text.split(|&byte| byte == b'\n').filter_map(number_in);
    numbers.reduce(u64::saturating_add)
}
