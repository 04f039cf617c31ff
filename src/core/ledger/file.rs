//! The ledger: what each worktree's jails made, and so may change in later runs.
//!
//! It is a file of JSON lines that only grows between compactions, so a kill at any moment loses at
//! most the last claim. Each claim holds the value that was written. One that no longer matches
//! what is there proves nothing, so a ref that somebody else has moved or made again is theirs.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use super::cache::LedgerCache;
use super::claims::{ClaimKey, ClaimKind, Health, LedgerLine, Proof};
use crate::core::base::files::IfPresent;
use crate::core::base::text::show;
use crate::core::base::{Ignore, lock};
use crate::core::repo::WorktreeId;
use crate::core::store::lines::json_line;
use crate::core::store::lock::{LockMode, lock_soon};
use crate::core::store::{Creation, StateDir, open_directory, open_for_appending};

// Newer kinds of claim have their own files, because wtjail 0.1 takes an unknown kind for damage.
pub(super) const MAIN_FILE: &str = "ledger";
const TEMPORARIES_FILE: &str = "ledger-tmp";
const PUSHES_FILE: &str = "ledger-remote";

/// Compaction is considered each time that the ledger has grown by this many lines.
pub(super) const COMPACT_EVERY: usize = 256;

pub struct Ledger {
    /// Without a state directory, claims are kept in memory alone.
    state: Option<StateDir>,
    file: &'static str,
    cache: Mutex<LedgerCache>,
}

impl Ledger {
    /// The ledger of refs, stashes and the rest of what jails make in the common dir.
    pub fn new(state: Option<StateDir>) -> Self {
        Self::in_file(state, MAIN_FILE)
    }

    /// The ledger of what jails make in shared directories such as `/tmp`.
    pub fn of_temporaries(state: Option<StateDir>) -> Self {
        Self::in_file(state, TEMPORARIES_FILE)
    }

    /// The ledger of the refs that jails push to remotes.
    pub fn of_pushes(state: Option<StateDir>) -> Self {
        Self::in_file(state, PUSHES_FILE)
    }

    fn in_file(state: Option<StateDir>, file: &'static str) -> Self {
        let cache = Mutex::default();
        Self { state, file, cache }
    }

    pub fn is_stored(&self) -> bool {
        self.state.is_some()
    }

    /// Whether any worktree has a claim on a thing, whatever has become of the thing since.
    pub fn is_claimed(&self, kind: ClaimKind, name: &[u8]) -> bool {
        let cache = self.current(None);
        cache.claims.proofs.keys().any(|key| key.is_on(kind, name))
    }

    /// The worktree whose claim on a thing still holds, if any does.
    pub fn claimant(&self, kind: ClaimKind, name: &[u8], now: &Proof) -> Option<WorktreeId> {
        let cache = self.current(None);
        for (key, proofs) in &cache.claims.proofs {
            if key.is_on(kind, name) && proofs.contains(now) {
                return Some(key.by.clone());
            }
        }
        None
    }

    pub fn has_claims_of(&self, worktree: &WorktreeId) -> bool {
        let cache = self.current(Some(worktree));
        cache.claims.proofs.keys().any(|key| key.by == *worktree)
    }

    /// Whether the thing, which looks like `now`, is as the claimant's jail left it.
    pub fn proves(&self, key: &ClaimKey, now: &Proof) -> bool {
        let cache = self.current(Some(&key.by));
        let Some(proofs) = cache.claims.proofs.get(key) else {
            return false;
        };
        proofs.iter().any(|proof| proof.agrees_with(now))
    }

    /// The proof that was last recorded for a claim, whatever has become of the thing since.
    pub fn latest(&self, key: &ClaimKey) -> Option<Proof> {
        let cache = self.current(Some(&key.by));
        cache.claims.proofs.get(key)?.first().cloned()
    }

    /// What a report should say about the ledger.
    pub fn note(&self, worktree: &WorktreeId) -> Option<String> {
        self.current(Some(worktree)).note.clone()
    }

    /// Claims a thing, or with no `proof` gives it up. If that cannot be stored, it still holds for
    /// this run.
    pub fn record(&self, key: ClaimKey, proof: Option<Proof>) {
        let line = LedgerLine { key, proof };
        let mut cache = lock(&self.cache);

        if let Some(state) = &self.state {
            // A stored line reaches the cache with the next refresh, in the file's order.
            let Err(error) = self.append(state, &mut cache, &line) else {
                return;
            };
            cache.note.get_or_insert(format!(
                "the ledger cannot be written ({error}), so branches that this run made will be \
                 read-only in later runs; pass --allow-ref then"
            ));
        }

        cache.claims.parse_those_of(&line.key.by);
        cache.claims.apply(line);
    }

    fn append(
        &self,
        state: &StateDir,
        cache: &mut LedgerCache,
        line: &LedgerLine,
    ) -> io::Result<()> {
        let _exclusive = state.lock("")?;
        cache.prepare_to_write(state, self.file)?;

        let mut file = open_for_appending(&state.path(self.file), Creation::Forbidden)?;
        file.write_all(&json_line(line))?;
        cache.added += 1;
        Ok(())
    }

    /// Replaces a damaged ledger, and drops the claims that are of no more use from a long one.
    pub fn tidy(&self, common: &Path, is_live: impl Fn(&ClaimKey) -> bool) {
        let Some(state) = &self.state else {
            return;
        };
        let mut cache = lock(&self.cache);

        // Compacting looks at every claim, so it is left to the run whose lines took the ledger
        // past another multiple of `COMPACT_EVERY`. The last line may not have been read back yet.
        let lines = cache.claims.lines + 1;
        let has_passed_multiple =
            cache.has_file() && lines >= COMPACT_EVERY && cache.added > lines % COMPACT_EVERY;
        if has_passed_multiple || cache.claims.health == Health::Damaged {
            // After a failure, a later run tries again.
            self.compact(state, &mut cache, common, is_live)
                .ignore("compacting the ledger");
        }
    }

    fn compact(
        &self,
        state: &StateDir,
        cache: &mut LedgerCache,
        common: &Path,
        is_live: impl Fn(&ClaimKey) -> bool,
    ) -> io::Result<()> {
        let _exclusive = state.lock("")?;
        cache.prepare_to_write(state, self.file)?;
        let claims = &mut cache.claims;
        claims.parse_all();

        let mut worktrees: HashSet<_> = claims.proofs.keys().map(|key| key.by.clone()).collect();
        worktrees.retain(|worktree| worktree.is_current(common));
        claims
            .proofs
            .retain(|key, _| worktrees.contains(&key.by) && is_live(key));

        let live_lines: usize = claims.proofs.values().map(Vec::len).sum();
        if claims.lines > 2 * live_lines {
            state.write(self.file, &claims.encode())?;
        }
        Ok(())
    }

    /// The up-to-date cache, with the claims of `worktree` parsed, or those of every worktree.
    fn current(&self, worktree: Option<&WorktreeId>) -> MutexGuard<'_, LedgerCache> {
        let mut cache = lock(&self.cache);
        let Some(state) = &self.state else {
            return cache;
        };
        let path = state.path(self.file);

        if let Err(error) = refresh_under_lock(state, &path, &mut cache) {
            // A stuck lock casts no doubt on what was read before, or on what this run has made.
            if error.kind() != io::ErrorKind::TimedOut {
                *cache = LedgerCache::default();
            }
            cache.note = Some(format!(
                "the ledger {} cannot be read ({error}), so branches that jails made are \
                 read-only; pass --allow-ref",
                show(&path)
            ));
        }

        match worktree {
            Some(worktree) => cache.claims.parse_those_of(worktree),
            None => cache.claims.parse_all(),
        }
        cache.note_health(&path);
        cache
    }
}

fn refresh_under_lock(state: &StateDir, path: &Path, cache: &mut LedgerCache) -> io::Result<()> {
    let Some(dir) = open_directory(&state.path("")).if_present()? else {
        return Ok(());
    };
    lock_soon(&dir, LockMode::Shared)?;
    cache.refresh(path)
}
