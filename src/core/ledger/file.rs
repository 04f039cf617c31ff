//! The ledger: what each worktree's jails made, and so may change in later runs.
//!
//! It is a file of JSON lines that only grows between compactions, so a kill at any moment loses at most the last
//! claim. Each claim holds the value that was written. One that no longer matches what is there proves nothing, and
//! so a ref that somebody else has moved or made again is theirs.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use crate::core::base::files::{IfPresent, is_absent, open_regular};
use crate::core::base::text::show;
use crate::core::base::{Ignore, lock};
use crate::core::ledger::claims::{Claims, Health, Line};
use crate::core::repo::WorktreeId;
use crate::core::store::lines::json_line;
use crate::core::store::lock::LockMode;
use crate::core::store::lock::lock_soon;
use crate::core::store::{StateDir, open_directory};
use crate::core::sys::fs::FileId;

use super::claims::{ClaimKey, ClaimKind, Proof};

const FILE: &str = "ledger";
/// Apart, because wtjail 0.1 takes a kind that it does not know for damage.
const FILE_OF_TEMPORARIES: &str = "ledger-tmp";
const FILE_OF_PUSHES: &str = "ledger-remote";
/// Shorter ledgers are not worth compacting.
const COMPACT_FROM: usize = 256;

#[derive(Default)]
struct Cache {
    claims: Claims,
    /// The file that `claims` came from, and how far it has been read. It is kept open so that its inode is not reused.
    source: Option<(File, FileId, u64)>,
    note: Option<String>,
    /// How many lines this process has added.
    added: usize,
}

pub struct Ledger {
    /// `None` keeps claims in memory alone.
    state: Option<StateDir>,
    file: &'static str,
    cache: Mutex<Cache>,
}

impl Ledger {
    pub fn new(state: Option<StateDir>) -> Self {
        Self {
            state,
            file: FILE,
            cache: Mutex::default(),
        }
    }

    pub fn of_temporaries(state: Option<StateDir>) -> Self {
        Self {
            file: FILE_OF_TEMPORARIES,
            ..Self::new(state)
        }
    }

    pub fn of_pushes(state: Option<StateDir>) -> Self {
        Self {
            file: FILE_OF_PUSHES,
            ..Self::new(state)
        }
    }

    /// Whether any worktree has a claim on a thing, whatever has become of it.
    pub fn is_claimed(&self, kind: ClaimKind, name: &[u8]) -> bool {
        self.current(None)
            .claims
            .proofs
            .keys()
            .any(|key| key.kind == kind && *key.name == *name)
    }

    /// The worktree whose claim on a thing holds, if any does.
    pub fn claimant(&self, kind: ClaimKind, name: &[u8], now: &Proof) -> Option<WorktreeId> {
        let cache = self.current(None);
        let mut claims = cache.claims.proofs.iter();
        claims
            .find(|(key, proofs)| key.kind == kind && *key.name == *name && proofs.contains(now))
            .map(|(key, _)| key.by.clone())
    }

    pub fn is_stored(&self) -> bool {
        self.state.is_some()
    }

    pub fn has_claims_of(&self, worktree: &WorktreeId) -> bool {
        self.current(Some(worktree))
            .claims
            .proofs
            .keys()
            .any(|key| key.by == *worktree)
    }

    /// Whether `now` is what the jail left. A ref loses its stamp when it is packed.
    pub fn proves(&self, key: &ClaimKey, now: &Proof) -> bool {
        let agrees = |proof: &Proof| {
            proof.value == now.value
                && (now.stamp.is_none() || proof.stamp.is_none_or(|_| proof.stamp == now.stamp))
        };
        self.current(Some(&key.by))
            .claims
            .proofs
            .get(key)
            .is_some_and(|proofs| proofs.iter().any(agrees))
    }

    /// Claims a thing, or gives it up. If that cannot be stored, it still holds for this run.
    pub fn record(&self, key: ClaimKey, proof: Option<Proof>) {
        let line = Line { key, proof };
        let mut cache = lock(&self.cache);
        let stored = self.state.as_ref().map(|state| {
            let _exclusive = state.lock("")?;
            cache.refresh(state, self.file)?;
            cache.mend(state, self.file)?;
            File::options()
                .append(true)
                .open(state.path(self.file))?
                .write_all(&json_line(&line))
        });
        if let Some(Err(error)) = &stored {
            cache
                .note
                .get_or_insert(format!("the ledger cannot be written ({error}), so branches that this run made will be read-only in later runs; pass --allow-ref then"));
        }
        if matches!(stored, Some(Ok(()))) {
            cache.added += 1;
        } else {
            cache.claims.parse_those_of(&line.key.by);
            cache.claims.apply(line);
        }
    }

    /// What a report should say about the ledger.
    pub fn note(&self, worktree: &WorktreeId) -> Option<String> {
        self.current(Some(worktree)).note.clone()
    }

    /// Replaces a damaged ledger, and drops claims that are of no more use from a long one.
    pub fn tidy(&self, common: &Path, is_live: impl Fn(&ClaimKey) -> bool) {
        let mut cache = lock(&self.cache);
        // It looks at every claim, so it falls to the run that takes the ledger past another multiple.
        let lines = cache.source.as_ref().map_or(0, |_| cache.claims.lines + 1);
        let wanted = cache.claims.health == Health::Damaged
            || (lines >= COMPACT_FROM && cache.added > lines % COMPACT_FROM);
        let Some(state) = self.state.as_ref().filter(|_| wanted) else {
            return;
        };
        let Some(_exclusive) = state.lock("").ignore("locking the ledger") else {
            return;
        };
        if cache
            .refresh(state, self.file)
            .and_then(|()| cache.mend(state, self.file))
            .ignore("mending the ledger")
            .is_none()
        {
            return;
        }
        let claims = &mut cache.claims;
        claims.parse_all();
        let mut worktrees: HashSet<_> = claims.proofs.keys().map(|key| key.by.clone()).collect();
        worktrees.retain(|worktree| worktree.is_current(common));
        claims
            .proofs
            .retain(|key, _| worktrees.contains(&key.by) && is_live(key));
        if claims.lines > 2 * claims.proofs.values().map(Vec::len).sum::<usize>() {
            state
                .write(self.file, &claims.encode())
                .ignore("compacting the ledger");
        }
    }

    /// With the claims of one worktree parsed, or those of all.
    fn current(&self, worktree: Option<&WorktreeId>) -> MutexGuard<'_, Cache> {
        let mut cache = lock(&self.cache);
        let Some(state) = &self.state else {
            return cache;
        };
        let refreshed = open_directory(&state.path(""))
            .if_present()
            .and_then(|dir| match dir {
                Some(dir) => {
                    lock_soon(&dir, LockMode::Shared).and_then(|()| cache.refresh(state, self.file))
                }
                None => Ok(()),
            });
        if let Err(error) = refreshed {
            let note = format!(
                "the ledger {} cannot be read ({error}), so branches that jails made are read-only; pass --allow-ref",
                show(state.path(self.file))
            );
            // A lock that is stuck casts no doubt on what was read before, or on what this run has made.
            if error.kind() != io::ErrorKind::TimedOut {
                *cache = Cache::default();
            }
            cache.note = Some(note);
        }
        match worktree {
            Some(worktree) => cache.claims.parse_those_of(worktree),
            None => cache.claims.parse_all(),
        }
        cache.note_health(&state.path(self.file));
        cache
    }
}

impl Cache {
    /// Reads what other jails have added. The caller holds the lock.
    fn refresh(&mut self, state: &StateDir, name: &str) -> io::Result<()> {
        let path = state.path(name);
        let file = match open_regular(&path) {
            Err(error) if is_absent(&error) => {
                if self.source.take().is_some() {
                    self.claims = Claims::default();
                }
                return Ok(());
            }
            opened => opened?,
        };
        let (id, length) = (FileId::at(&file, Path::new(""))?, file.metadata()?.len());
        let mut offset = match self.source.take() {
            Some((_, known, offset)) if known == id && offset <= length => offset,
            _ => {
                self.claims = if length == 0 {
                    Claims::damaged()
                } else {
                    Claims::default()
                };
                0
            }
        };
        if offset < length {
            (&file).seek(SeekFrom::Start(offset))?;
            offset += self
                .claims
                .read(BufReader::with_capacity(64 << 10, &file))?;
        }
        self.source = Some((file, id, offset));
        self.note_health(&path);
        Ok(())
    }

    fn note_health(&mut self, path: &Path) {
        let trouble = match self.claims.health {
            Health::Sound => return,
            Health::Damaged => "was damaged".to_owned(),
            Health::Newer(version) => format!("has version {version}, from a newer wtjail"),
        };
        self.note = Some(format!(
            "the ledger {} {trouble}, so refs from earlier runs may count as another's; --allow-ref opens them",
            show(path)
        ));
    }

    /// Makes sure that there is a sound file to append to. The caller holds the exclusive lock.
    fn mend(&mut self, state: &StateDir, name: &str) -> io::Result<()> {
        match self.claims.health {
            Health::Newer(_) => return Err(io::Error::other("a newer wtjail wrote it")),
            Health::Damaged => {
                std::fs::rename(state.path(name), state.path(format!("{name}.damaged")))?
            }
            Health::Sound if self.source.is_some() => return Ok(()),
            Health::Sound => {}
        }
        state.write(name, &self.claims.encode())?;
        self.refresh(state, name)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::{TempDir, tempdir};

    use super::*;
    use crate::core::base::bytes::Bytes;

    fn open(common: &TempDir) -> Ledger {
        Ledger::new(Some(StateDir::of(common.path())))
    }

    fn file(common: &TempDir) -> std::path::PathBuf {
        StateDir::of(common.path()).path(FILE)
    }

    fn key(name: &str) -> ClaimKey {
        ClaimKey {
            by: WorktreeId {
                name: Bytes::default(),
                born: 0,
            },
            kind: ClaimKind::Ref,
            name: name.as_bytes().into(),
        }
    }

    fn proof(stamp: i64) -> Proof {
        Proof {
            value: Bytes(b"id".into()),
            stamp: Some(stamp),
        }
    }

    #[test]
    fn a_claim_holds_for_other_jails_until_it_is_given_up() {
        let common = tempdir().unwrap();
        let (writer, reader) = (open(&common), open(&common));
        writer.record(key("a"), Some(proof(1)));
        assert!(reader.proves(&key("a"), &proof(1)));
        writer.record(key("a"), None);
        assert!(!reader.proves(&key("a"), &proof(1)));
    }

    #[test]
    fn a_claim_proves_only_what_was_written_and_by_whom() {
        let ledger = Ledger::new(None);
        ledger.record(key("a"), Some(proof(1)));
        assert!(
            ledger.proves(
                &key("a"),
                &Proof {
                    stamp: None,
                    ..proof(1)
                }
            ),
            "packing drops the stamp"
        );
        assert!(!ledger.proves(&key("a"), &proof(2)));
        assert!(!ledger.proves(
            &key("a"),
            &Proof {
                value: Bytes::default(),
                ..proof(1)
            }
        ));
        assert!(!ledger.proves(
            &ClaimKey {
                by: WorktreeId {
                    name: Bytes::default(),
                    born: 1
                },
                ..key("a")
            },
            &proof(1)
        ));
    }

    #[test]
    fn the_last_two_proofs_count() {
        let ledger = Ledger::new(None);
        (1..=3).for_each(|stamp| ledger.record(key("a"), Some(proof(stamp))));
        assert_eq!(
            [1, 2, 3].map(|stamp| ledger.proves(&key("a"), &proof(stamp))),
            [false, true, true]
        );
    }

    #[test]
    fn damage_voids_earlier_claims_and_is_mended_by_the_next() {
        let common = tempdir().unwrap();
        open(&common).record(key("old"), Some(proof(1)));
        File::options()
            .append(true)
            .open(file(&common))
            .unwrap()
            .write_all(b"{\"key\"")
            .unwrap();
        let ledger = open(&common);
        assert!(!ledger.proves(&key("old"), &proof(1)));
        assert!(ledger.note(&key("").by).unwrap().contains("--allow-ref"));
        ledger.record(key("new"), Some(proof(1)));
        assert!(open(&common).proves(&key("new"), &proof(1)));
        assert_eq!(open(&common).note(&key("").by), None);
    }

    #[test]
    fn damage_inside_a_line_voids_claims_once_that_line_is_read() {
        let common = tempdir().unwrap();
        ["a", "b"]
            .into_iter()
            .for_each(|name| open(&common).record(key(name), Some(proof(1))));
        let content = fs::read_to_string(file(&common))
            .unwrap()
            .replace(r#""name":"b""#, r#""name":b"#);
        fs::write(file(&common), content).unwrap();
        let ledger = open(&common);
        assert!(!ledger.proves(&key("a"), &proof(1)));
        assert!(ledger.note(&key("").by).unwrap().contains("damaged"));
    }

    #[test]
    fn a_newer_ledger_is_left_alone_and_claims_last_for_the_run() {
        let (common, content) = (tempdir().unwrap(), b"{\"version\":2}\nanything\n");
        StateDir::of(common.path()).write(FILE, content).unwrap();
        let ledger = open(&common);
        ledger.record(key("a"), Some(proof(1)));
        assert!(ledger.proves(&key("a"), &proof(1)));
        assert!(ledger.note(&key("").by).unwrap().contains("version 2"));
        assert_eq!(fs::read(file(&common)).unwrap(), content);
    }

    #[test]
    fn a_ledger_that_becomes_unreadable_proves_nothing() {
        let common = tempdir().unwrap();
        let ledger = open(&common);
        ledger.record(key("a"), Some(proof(1)));
        assert!(ledger.proves(&key("a"), &proof(1)));
        fs::remove_file(file(&common)).unwrap();
        fs::create_dir(file(&common)).unwrap();
        assert!(!ledger.proves(&key("a"), &proof(1)));
        assert!(ledger.note(&key("").by).unwrap().contains("cannot be read"));
    }

    #[test]
    fn compacting_keeps_only_live_claims() {
        let common = tempdir().unwrap();
        let ledger = open(&common);
        (0..=COMPACT_FROM)
            .for_each(|number| ledger.record(key(&number.to_string()), Some(proof(1))));
        ledger.tidy(common.path(), |found| *found == key("7"));
        assert_eq!(
            fs::read_to_string(file(&common)).unwrap().lines().count(),
            2
        );
        assert!(open(&common).proves(&key("7"), &proof(1)));
    }
}
