//! Tests of reading reftables. Git wrote the tables, and `fixtures/make` says what is in them.

use gix::hash::Kind;

use super::*;

const MAIN: &[u8] = b"refs/heads/main";
const GONE: &[u8] = b"refs/heads/gone";

struct Fixture {
    hash: Kind,
    tables: [&'static [u8]; 2],
    /// How the ids of main's two commits and of the last tag start.
    commits: [&'static str; 2],
    tag: &'static str,
}

const FIXTURES: [Fixture; 2] = [
    Fixture {
        hash: Kind::Sha1,
        tables: [
            include_bytes!("fixtures/sha1-base.ref"),
            include_bytes!("fixtures/sha1-update.ref"),
        ],
        commits: ["6fcd7e02", "a6c310f2"],
        tag: "1afdde68",
    },
    Fixture {
        hash: Kind::Sha256,
        tables: [
            include_bytes!("fixtures/sha256-base.ref"),
            include_bytes!("fixtures/sha256-update.ref"),
        ],
        commits: ["0a54a6a0", "58406047"],
        tag: "0313e8ce",
    },
];

impl Fixture {
    /// The stack of its first `height` tables.
    fn stack(&self, height: usize) -> Stack {
        let mut stack = Stack::default();
        for index in 0..height {
            let name = Bytes(index.to_string().into());
            let table = Table::open(self.tables[index].into(), self.hash).unwrap();
            stack.tables.push((name, Arc::new(table)));
        }
        stack
    }
}

fn value(stack: &Stack, name: &[u8]) -> RefValue {
    stack.get(name).unwrap().unwrap()
}

fn short_id(stack: &Stack, name: &[u8]) -> String {
    let id = value(stack, name).target.id().unwrap();
    id.to_hex_with_len(8).to_string()
}

fn logged_ids(stack: &Stack, name: &[u8]) -> Vec<String> {
    let log = stack.log(name).unwrap();
    let ids = log.iter().map(|entry| entry.id.to_hex_with_len(8));
    ids.map(|id| id.to_string()).collect()
}

#[test]
fn refs_are_read_from_every_block() {
    for fixture in FIXTURES {
        let stack = fixture.stack(1);

        let head = value(&stack, b"HEAD");
        assert_eq!(head.target, RefTarget::Symbolic(MAIN.into()));
        assert_eq!(stack.list(b"refs/tags/").unwrap().len(), 20);
        assert_eq!(short_id(&stack, b"refs/tags/t20"), fixture.tag);
    }
}

#[test]
fn one_block_gives_the_same_answers_as_the_whole_table() {
    for fixture in FIXTURES {
        let searched = fixture.stack(1);
        let listed = fixture.stack(1).list(b"").unwrap();

        for (name, target) in listed {
            assert_eq!(value(&searched, &name).target, target);
            let unknown_name = [&name, &b"-"[..]].concat();
            assert_eq!(searched.get(&unknown_name), Ok(None));
        }
        assert_eq!(searched.get(b""), Ok(None));
    }
}

#[test]
fn a_later_table_moves_and_deletes_refs() {
    for fixture in FIXTURES {
        let before = fixture.stack(1);
        let after = fixture.stack(2);

        assert_eq!(short_id(&after, MAIN), fixture.commits[1]);
        assert_ne!(value(&before, MAIN).stamp, value(&after, MAIN).stamp);
        assert_eq!(after.get(GONE).unwrap(), None);
        assert_eq!(after.list(b"refs/heads/").unwrap().len(), 1);

        // HEAD differs too, because its log follows its branch.
        let different = before.differences(&after).unwrap();
        assert_eq!(different, [&b"HEAD"[..], GONE, MAIN].map(Bytes::from));
    }
}

#[test]
fn logs_are_merged_oldest_first() {
    for fixture in FIXTURES {
        assert_eq!(logged_ids(&fixture.stack(2), MAIN), fixture.commits);
        assert_eq!(logged_ids(&fixture.stack(1), GONE).len(), 1);
        assert_eq!(logged_ids(&fixture.stack(2), GONE).len(), 0);
    }
}

#[test]
fn a_table_that_is_cut_short_is_refused_and_no_damage_causes_a_panic() {
    for Fixture { hash, tables, .. } in FIXTURES {
        for content in tables {
            for at in 0..content.len() {
                let cut_short = Table::parse(content[..at].into(), hash);
                assert!(cut_short.is_err(), "cut at {at}");

                let mut damaged = content.to_vec();
                damaged[at] ^= 0x81;
                if let Ok(table) = Table::open(damaged, hash) {
                    let _ = table.refs_around(MAIN);
                    let _ = table.refs();
                    let _ = table.logs();
                }
            }
        }
    }
}

#[test]
fn a_listed_table_that_is_missing_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("tables.list"), "missing.ref\n").unwrap();

    let error = TableCache::new(Kind::Sha1).current(dir.path()).unwrap_err();

    assert!(error.message.contains("is not there"));
}
