//! Every parser and decoder that the project wrote, as a function of bytes. None may panic or hang.
//!
//! `ci/fuzz` makes a cargo-fuzz target of each. The test below runs them on seeded mutations of
//! their samples.

use std::path::Path;

use gix::hash::Kind::{Sha1, Sha256};
use nix::errno::Errno;

use crate::agents::HOOKED;
use crate::agents::claude::settings::Settings;
use crate::channel::protocol;
use crate::core::call::{Claim, syscalls};
use crate::core::call::{Memory, decode::decode};
use crate::core::git::packed::Packed;
use crate::core::git::path::GitPath;
use crate::core::git::{config, shallow};
use crate::core::ledger::claims::Claims;
use crate::core::ledger::journal::JournalState;
use crate::core::repo::refs::{RefStorage, RefTarget, parse_log};
use crate::core::repo::reftable::table::Table;
use crate::net::http;
use crate::observers::drift::Snapshot;
use crate::policy::config::{Author, Config};
use crate::policy::toml_file::TomlFile;
use crate::policy::{builtin, expand, load, touches};
use crate::report::History;
use crate::rules;
use crate::spec::limits;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// A valid input to start from.
    pub sample: &'static [u8],
}

macro_rules! targets {
    ($($name:ident: $sample:expr;)*) => {
        pub const TARGETS: &[Target] = &[$(Target { name: stringify!($name), run: $name, sample: $sample }),*];
    };
}

targets! {
    policy: b"write = ['${A:-~/a}/b*', 'c/']\nread = []\n[limits]\nmemory = '1G'\ncpu_time = 9\n[[quiet]]\npaths = ['**/a']\n";
    config_and_rules: builtin::RULES.as_bytes();
    memory: b"- block: Bash `a.*b` No.\nfires: ab\npasses: `c`\n```\nwarn: Edit.x.y `(` m\n";
    words: b"${A:-~/a}/**/[!b]{c,d}*\0src/*/?";
    hook_event: br#"{"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": {"a": "\ud83d\ude00\ud83d"}}"#;
    claude_settings: br#"{"hooks": {"PreToolUse": [{"hooks": [{"command": "/wtjail hook"}]}]}, "env": {"CLAUDE_CODE_SHELL_PREFIX": "p"}}"#;
    stored_state: br#"{"version":1,"git_dir":"/g","meta_root":[255],"head_ref":null,"branch_head":null,"dirty":[],"run":{"pid":1,"root":"/","touches":[]}}
{"key":{"by":{"name":"w","born":1},"kind":"ref","name":"r"},"proof":{"value":"v","stamp":1}}
{"taking":["a",{"secs":1,"nanos":1}]}
"#;
    system_call: b"\x01\0\0\0\0\0\0\0\0\x38\0\0\0\0\0\0\0\x41\0\0\0\0\0\0\0\x18\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x10\0\0\0\0\0\0\0padding/some/path\0";
    git_path: b"logs/refs/heads/a.lock\0objects/tmp_objdir-a/pack/pack-1.idx\0worktrees/a/b\0rr-cache/0/preimage.1";
    git_text: b"# pack-refs with: sorted\n0123456789012345678901234567890123456789 refs/a\n^0123456789012345678901234567890123456789\n\0[a \"b\"]\nc = d";
    reftable: b"r\0\0\x2f\0\x23HEAD\0\x06refs/a\0\0\x1c\0\x01";
    proxy_request: b"POST http://u@a.test:81/p?q HTTP/1.1\r\nHost: b\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n";
    push_packet: br"packet:  push> 0123456789012345678901234567890123456789 0000000000000000000000000000000000000000 refs/\303\251\0 a";
    protobuf: b"\x0a\x05\x0a\x01a\x12\0\x10\x80\x01\x0d1234";
}

/// The text before the first NUL, and the text after it.
fn two_texts(data: &[u8]) -> [&str; 2] {
    std::str::from_utf8(data).map_or(["", ""], |text| {
        text.split_once('\0').unwrap_or((text, "")).into()
    })
}

fn policy(data: &[u8]) {
    let _ = TomlFile::decode(String::new(), data.into()).and_then(|file| load::from_text(&file));
}

fn config_and_rules(data: &[u8]) {
    let Ok(file) = TomlFile::decode(String::new(), data.into()) else {
        return;
    };
    let _ = Config::default().merge(file, Author::User, &mut |file, written| {
        drop(rules::entry(file, written).rule.map(|rule| rule.test()))
    });
}

fn memory(data: &[u8]) {
    rules::memory::parse(Path::new("feedback_a.md"), two_texts(data)[0])
        .into_iter()
        .flat_map(|entry| entry.rule)
        .for_each(|rule| drop(rule.test()));
}

fn words(data: &[u8]) {
    let [one, other] = two_texts(data);
    let _ = (
        expand::expand(one, &|name| (name.len() % 2 == 0).then(|| other.into())),
        limits::parse_size(one),
        limits::parse_duration(one),
    );
    let _ = (
        Claim::from_command_line(data),
        crate::core::base::text::for_terminal(one),
    );
    let _ = crate::spec::host::checked(one);
    let first = |written| {
        touches::normalise(written, Path::new("/nonexistent"))
            .ok()?
            .pop()
    };
    if let Some((one, other)) = first(one).zip(first(other)) {
        assert_eq!(
            touches::overlap(&one, &other).is_some(),
            touches::overlap(&other, &one).is_some()
        );
    }
}

fn hook_event(data: &[u8]) {
    let _ = HOOKED.parse(data.into());
}

fn claude_settings(data: &[u8]) {
    let Ok(mut settings) = Settings::parse(data) else {
        return;
    };
    if settings.add("/wtjail", &[]).is_ok() {
        let once = settings.clone();
        assert!(settings.add("/wtjail", &[]).is_ok() && settings == once);
        settings.remove("/wtjail");
    }
}

fn stored_state(mut data: &[u8]) {
    let _ = data
        .split(|&byte| byte == b'\n')
        .next()
        .map(Snapshot::parse)
        .map(|snapshot| snapshot.map(|one| one.drift_to(&one, None)));
    let _ = crate::observers::checkpoint::Checkpoint::parse(data)
        .map(|checkpoint| checkpoint.is_undone());
    let (events, _) = crate::observers::log::parse_events(data);
    if let Some(mut history) = events.first().and_then(History::starting_with) {
        events.iter().for_each(|event| history.apply(event));
    }
    let mut claims = Claims::default();
    let _ = (
        claims.read(data).map(|_| claims.parse_all()),
        JournalState::parse(data),
        protocol::receive::<protocol::ChannelRequest>(&mut data),
    );
}

/// The first byte picks the call, the next 48 are its registers, and all of it is the caller's
/// memory.
fn system_call(data: &[u8]) {
    struct Flat<'a>(&'a [u8]);
    impl Memory for Flat<'_> {
        fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
            let rest = self.0.get(address as usize..).ok_or(Errno::EFAULT)?;
            buffer
                .iter_mut()
                .zip(rest.iter().cycle())
                .for_each(|(to, from)| *to = *from);
            Ok(())
        }
    }
    let Some((&which, rest)) = data.split_first() else {
        return;
    };
    let registers = rest
        .as_chunks()
        .0
        .first_chunk::<6>()
        .map(|words| words.map(u64::from_le_bytes));
    if let Some(((_, subject, form), registers)) = syscalls::trapped()
        .nth(usize::from(which % 64))
        .zip(registers)
    {
        let _ = (
            decode(subject, form, &registers, &Flat(data)),
            form.is_always_covered(&registers),
        );
    }
}

fn git_path(data: &[u8]) {
    for path in data.split(|&byte| byte == 0) {
        let _ = [RefStorage::Files, RefStorage::Tables]
            .map(|storage| GitPath::parse(path, storage).reference());
    }
}

fn git_text(data: &[u8]) {
    for part in data.split(|&byte| byte == 0) {
        assert!(
            Packed::parse(part, Sha1).map_or(true, |packed| packed.changes(&packed).is_empty())
        );
        let _ = (
            RefTarget::parse(part, Sha1),
            parse_log(part),
            shallow::parse(part),
            config::Settings::parse(part),
        );
    }
}

/// The data is tried as a whole table, and as the blocks of one whose header and checksum are
/// right.
fn reftable(data: &[u8]) {
    let header = [&b"REFT\x01"[..], &[0; 19]].concat();
    let footer = [&header[..], &[0; 40]].concat();
    let framed = [
        &header[..],
        data,
        &footer,
        &crc32fast::hash(&footer).to_be_bytes(),
    ]
    .concat();
    for (content, hash) in [(framed, Sha1), (data.into(), Sha1), (data.into(), Sha256)] {
        let _ = Table::open(content, hash).map(|table| {
            (
                table.refs_around(b"refs/a").is_ok(),
                table.refs().is_ok(),
                table.logs().is_ok(),
            )
        });
    }
}

/// Whatever the client sends, the request that is passed on goes to the host that was judged.
fn proxy_request(mut data: &[u8]) {
    let Ok(head) = http::read_head(&mut data) else {
        return;
    };
    let _ = http::response(&head);
    if let Ok(http::Request {
        host,
        port,
        plain: Some(plain),
    }) = http::Request::parse(&head)
    {
        let _ = plain.body.copy(&mut data, &mut std::io::sink());
        assert!(
            http::Request::parse(&plain.head(Some("")))
                .map_or(true, |again| (again.host, again.port) == (host, port))
        );
    }
}

fn push_packet(data: &[u8]) {
    let _ = crate::guards::pushes::packet::parse(data);
}

fn protobuf(data: &[u8]) {
    assert!(
        crate::discover::jj::fields(data, 1)
            .flat_map(|inner| crate::discover::jj::fields(inner, 1))
            .map(<[u8]>::len)
            .sum::<usize>()
            <= data.len()
    );
}

#[test]
fn no_mutation_of_a_sample_panics() {
    let mut random = fastrand::Rng::with_seed(3);
    for target in TARGETS {
        for _ in 0..500 {
            let mut data = target.sample.to_vec();
            for _ in 0..random.usize(..4) {
                let (at, other) = (
                    random.usize(..data.len()),
                    target.sample[random.usize(..target.sample.len())],
                );
                match random.u8(..4) {
                    0 => data[at] = random.u8(..),
                    1 => data[at] = other,
                    2 => data.insert(at, other),
                    _ => data.truncate(at + 1),
                }
            }
            (target.run)(&data);
        }
    }
}
