//! `limits.total_memory`: the memory that the run's processes have, with a shared page counted
//! once.
//!
//! Pages of files are left out, since the kernel can take them back. An exact count walks each
//! process's page tables, so two cheaper figures say first whether one is needed: how much the
//! whole machine's use has grown, and the sum of the processes' resident sizes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::allowance::Allowance;
use super::warden::Warden;
use crate::core::base::Ignore;
use crate::core::broker::Objection;
use crate::core::call::Caller;
use crate::core::terms::Code;
use crate::explain::is_agent;
use crate::processes::sum_of_fields;
use crate::wording::rough_size;

const KIB: u64 = 1024;
/// After this a process that was starting another no longer shares all its memory with that.
const SECOND_LOOK_AFTER: Duration = Duration::from_millis(5);

pub(super) struct MemoryWatch {
    limit: u64,
    meminfo: File,
    /// The run had no more than this at the last count.
    counted: u64,
    /// The least that the whole machine has used since then.
    machines_least: u64,
}

struct MemoryUser<'a> {
    process: Caller<'a>,
    bytes: u64,
}

impl MemoryWatch {
    pub fn new(limit: u64) -> io::Result<Self> {
        let meminfo = File::open("/proc/meminfo")?;
        Ok(Self {
            limit,
            meminfo,
            counted: 0,
            machines_least: u64::MAX,
        })
    }

    /// Returns how much more the run can be sure to have room for.
    pub fn look(&mut self, warden: &Warden, allowance: &mut Allowance) -> u64 {
        let machine = self
            .machines_use()
            .ignore("reading /proc/meminfo")
            .unwrap_or(0);
        self.machines_least = self.machines_least.min(machine);
        let at_most = self.counted + (machine - self.machines_least);

        // Others may have freed what the run has taken, so it is also counted now and then.
        if at_most > self.limit || allowance.is_routine_due() {
            allowance.spend_on(|| {
                self.machines_least = machine;
                self.count(warden)
            });
            return self.limit.saturating_sub(self.counted);
        }
        self.limit - at_most
    }

    fn machines_use(&self) -> io::Result<u64> {
        let mut text = [0; 4096];
        let length = self.meminfo.read_at(&mut text, 0)?;
        let field = |names: &[&str]| sum_of_fields(&text[..length], names).unwrap_or(0) * KIB;
        Ok(field(&["AnonPages", "Shmem", "SwapTotal"]).saturating_sub(field(&["SwapFree"])))
    }

    /// Returns whether a process was ended.
    fn count(&mut self, warden: &Warden) -> bool {
        let processes = warden.processes();
        self.counted = processes.iter().map(resident).sum();
        if self.counted <= self.limit {
            return false;
        }
        self.counted = processes.iter().map(share).sum();
        if self.counted <= self.limit {
            return false;
        }

        // Shares shift while they are added up, so one count does not condemn a process.
        std::thread::sleep(SECOND_LOOK_AFTER);
        let measure = |process| MemoryUser {
            bytes: share(&process),
            process,
        };
        let mut users: Vec<_> = warden.processes().into_iter().map(measure).collect();
        self.counted = users.iter().map(|user| user.bytes).sum();
        if self.counted <= self.limit {
            return false;
        }

        users.sort_by_key(|user| user.bytes);
        let is_spared = |user: &MemoryUser<'_>| {
            user.process.thread == warden.command || is_agent(&user.process)
        };
        let (mut spared, mut others): (Vec<_>, Vec<_>) = users.into_iter().partition(is_spared);
        let mut of_spared: u64 = spared.iter().map(|user| user.bytes).sum();
        while self.counted > self.limit {
            // Ending others would not help if the command and its agents are too large alone.
            let is_spareds_fault = of_spared > self.limit;
            let Some(user) = (if is_spareds_fault {
                spared.pop()
            } else {
                others.pop()
            }) else {
                break;
            };
            if is_spareds_fault {
                of_spared -= user.bytes;
            }
            self.end(warden, &user);
        }
        true
    }

    fn end(&mut self, warden: &Warden, user: &MemoryUser<'_>) {
        let hint = format!(
            "the jail's processes had {} together, and may have {}, so this one with {} was \
             killed; run fewer at a time, or on less data",
            rough_size(self.counted),
            rough_size(self.limit),
            rough_size(user.bytes)
        );
        let program = user
            .process
            .identity()
            .executable
            .clone()
            .unwrap_or_default();
        warden.jails.kill(
            &user.process,
            "allocate",
            Objection::new(Code::Memory, &program, hint),
        );
        self.counted -= user.bytes;
    }
}

/// A page that several processes share counts for each.
fn resident(process: &Caller<'_>) -> u64 {
    kibibytes(process, "status", &["RssAnon", "RssShmem", "VmSwap"]).unwrap_or(0)
}

/// A process that has made itself unreadable is counted by its resident size.
fn share(process: &Caller<'_>) -> u64 {
    let exact = kibibytes(
        process,
        "smaps_rollup",
        &["Pss_Anon", "Pss_Shmem", "SwapPss"],
    );
    exact.unwrap_or_else(|| resident(process))
}

fn kibibytes(process: &Caller<'_>, file: &str, names: &[&str]) -> Option<u64> {
    let text = process.start_of(file, 8 << 10).ok()?;
    Some(sum_of_fields(&text, names)? * KIB)
}
