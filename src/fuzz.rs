//! Every parser and decoder that the project wrote, as a function of bytes. None may panic or hang.
//!
//! `ci/fuzz` makes a cargo-fuzz target of each. The test below runs them on seeded mutations of
//! their samples. An error is a fine result here, so results are dropped.

use std::io;
use std::path::Path;

use gix::hash::Kind::{Sha1, Sha256};
use nix::errno::Errno;

use crate::agents::HOOKED;
use crate::agents::claude::settings::ClaudeSettings;
use crate::agents::claude::{SAVED_SETTINGS_SAMPLE, fuzz_saved_settings as saved_settings};
use crate::channel::protocol::{self, ChannelRequest};
use crate::core::base::text::for_terminal;
use crate::core::call::decode::decode;
use crate::core::call::{Claim, Memory, syscalls};
use crate::core::git::config::{FUZZ_SAMPLE, GitConfig, fuzz_review as git_config_review};
use crate::core::git::packed::Packed;
use crate::core::git::path::GitPath;
use crate::core::git::shallow;
use crate::core::ledger::claims::Claims;
use crate::core::ledger::journal::JournalState;
use crate::core::repo::refs::{RefStorage, RefTarget, parse_log};
use crate::core::repo::reftable::table::Table;
use crate::discover::jj;
use crate::guards::pushes::packet;
use crate::net::http::{self, ProxyRequest};
use crate::observers::checkpoint::Checkpoint;
use crate::observers::drift::Snapshot;
use crate::observers::log::parse_events;
use crate::policy::config::{Author, Config};
use crate::policy::toml_file::TomlFile;
use crate::policy::{builtin, expand, load, touches, units};
use crate::report::History;
use crate::rules;
use crate::spec::host;

pub struct FuzzTarget {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// A valid input to start from.
    pub sample: &'static [u8],
}

macro_rules! targets {
    ($($name:ident: $sample:expr;)*) => {
        pub const TARGETS: &[FuzzTarget] = &[
            $(FuzzTarget { name: stringify!($name), run: $name, sample: $sample }),*
        ];
    };
}

targets! {
    policy: b"write = ['${A:-~/a}/b*', 'c/']\nread = []\n\
        [limits]\nmemory = '1G'\ncpu_time = 9\n[[quiet]]\npaths = ['**/a']\n";
    config_and_rules: builtin::RULES.as_bytes();
    memory: b"- block: Bash `a.*b` No.\nfires: ab\npasses: `c`\n```\nwarn: Edit.x.y `(` m\n";
    words: b"${A:-~/a}/**/[!b]{c,d}*\0src/*/?";
    hook_event: br#"{"hook_event_name": "PreToolUse", "tool_name": "Write",
        "tool_input": {"a": "\ud83d\ude00\ud83d"}}"#;
    claude_settings: br#"{"hooks": {"PreToolUse": [{"hooks": [{"command": "/wtjail hook"}]}]},
        "env": {"CLAUDE_CODE_SHELL_PREFIX": "p"}}"#;
    saved_settings: SAVED_SETTINGS_SAMPLE;
    stored_state: STORED_STATE.as_bytes();
    system_call: b"\x01\0\0\0\0\0\0\0\0\x38\0\0\0\0\0\0\0\x41\0\0\0\0\0\0\0\x18\0\0\0\0\0\0\0\
        \0\0\0\0\0\0\0\0\x10\0\0\0\0\0\0\0padding/some/path\0";
    git_path: b"logs/refs/heads/a.lock\0objects/tmp_objdir-a/pack/pack-1.idx\0\
        worktrees/a/b\0rr-cache/0/preimage.1";
    git_text: b"# pack-refs with: sorted\n0123456789012345678901234567890123456789 refs/a\n\
        ^0123456789012345678901234567890123456789\n\0[a \"b\"]\nc = d";
    git_config_review: FUZZ_SAMPLE;
    reftable: b"r\0\0\x2f\0\x23HEAD\0\x06refs/a\0\0\x1c\0\x01";
    proxy_request: b"POST http://u@a.test:81/p?q HTTP/1.1\r\nHost: b\r\n\
        Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n";
    push_packet: b"packet:  push> 0123456789012345678901234567890123456789 \
        0000000000000000000000000000000000000000 refs/\\303\\251\\0 a";
    protobuf: b"\x0a\x05\x0a\x01a\x12\0\x10\x80\x01\x0d1234";
}

/// A snapshot, a line of a ledger and a line of a journal.
const STORED_STATE: &str = concat!(
    r#"{"version":1,"git_dir":"/g","meta_root":[255],"head_ref":null,"branch_head":null,"#,
    r#""dirty":[],"run":{"pid":1,"root":"/","touches":[]}}"#,
    "\n",
    r#"{"key":{"by":{"name":"w","born":1},"kind":"ref","name":"r"},"#,
    r#""proof":{"value":"v","stamp":1}}"#,
    "\n",
    r#"{"taking":["a",{"secs":1,"nanos":1}]}"#,
    "\n",
);

/// The text before the first NUL, and the text after it.
fn two_texts(data: &[u8]) -> (&str, &str) {
    let Ok(text) = str::from_utf8(data) else {
        return ("", "");
    };
    text.split_once('\0').unwrap_or((text, ""))
}

fn policy(data: &[u8]) {
    if let Ok(file) = TomlFile::decode(String::new(), data.into()) {
        let _ = load::from_text(&file);
    }
}

fn config_and_rules(data: &[u8]) {
    let Ok(file) = TomlFile::decode(String::new(), data.into()) else {
        return;
    };
    let _ = Config::default().merge(file, Author::User, &mut |file, written| {
        if let Ok(rule) = rules::from_toml(file, written).rule {
            let _ = rule.test();
        }
    });
}

fn memory(data: &[u8]) {
    let (text, _) = two_texts(data);
    for loaded in rules::memory::parse(Path::new("feedback_a.md"), text) {
        if let Ok(rule) = loaded.rule {
            let _ = rule.test();
        }
    }
}

/// The small parsers, which each take one word.
fn words(data: &[u8]) {
    let (one, other) = two_texts(data);
    let _ = expand::expand(one, &|name| (name.len() % 2 == 0).then(|| other.into()));
    let _ = units::parse_size(one);
    let _ = units::parse_duration(one);
    let _ = Claim::from_command_line(data);
    let _ = for_terminal(one);
    let _ = host::checked(one);

    let as_glob = |written| {
        let mut globs = touches::normalise(written, Path::new("/nonexistent")).ok()?;
        globs.pop()
    };
    if let (Some(one), Some(other)) = (as_glob(one), as_glob(other)) {
        let forwards = touches::overlap(&one, &other);
        let backwards = touches::overlap(&other, &one);
        assert_eq!(forwards.is_some(), backwards.is_some());
    }
}

fn hook_event(data: &[u8]) {
    let _ = HOOKED.parse(data.into());
}

/// Installing the hook a second time changes nothing.
fn claude_settings(data: &[u8]) {
    let Ok(mut settings) = ClaudeSettings::parse(data) else {
        return;
    };
    if settings.add("/wtjail", &[]).is_err() {
        return;
    }

    let once = settings.clone();
    assert!(settings.add("/wtjail", &[]).is_ok());
    assert!(settings == once);
    settings.remove("/wtjail");
}

fn stored_state(mut data: &[u8]) {
    if let Some(first_line) = data.split(|&byte| byte == b'\n').next()
        && let Ok(snapshot) = Snapshot::parse(first_line)
    {
        let _ = snapshot.drift_to(&snapshot, None);
    }

    let _ = Checkpoint::parse(data).map(|checkpoint| checkpoint.is_undone());

    let (events, _) = parse_events(data);
    if let Some(mut history) = events.first().and_then(History::starting_with) {
        for event in &events {
            history.apply(event);
        }
    }

    let mut claims = Claims::default();
    let _ = claims.read(data).map(|_| claims.parse_all());
    let _ = JournalState::parse(data);
    let _ = protocol::receive::<ChannelRequest>(&mut data);
}

/// Memory that repeats itself, so that a long read succeeds too.
struct RepeatingMemory<'a>(&'a [u8]);

impl Memory for RepeatingMemory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let rest = self.0.get(address as usize..).ok_or(Errno::EFAULT)?;
        for (to, from) in buffer.iter_mut().zip(rest.iter().cycle()) {
            *to = *from;
        }
        Ok(())
    }
}

/// The first byte picks the call, the next 48 are its registers, and all of it is the caller's
/// memory.
fn system_call(data: &[u8]) {
    let Some((&which, rest)) = data.split_first() else {
        return;
    };
    let Some((_, subject, form)) = syscalls::trapped().nth(usize::from(which % 64)) else {
        return;
    };
    let (words, _) = rest.as_chunks();
    let Some(words) = words.first_chunk::<6>() else {
        return;
    };

    let registers = words.map(u64::from_le_bytes);
    let _ = decode(subject, form, &registers, &RepeatingMemory(data));
    let _ = form.is_always_covered(&registers);
}

fn git_path(data: &[u8]) {
    for path in data.split(|&byte| byte == 0) {
        for storage in [RefStorage::Files, RefStorage::Tables] {
            let _ = GitPath::parse(path, storage).reference();
        }
    }
}

fn git_text(data: &[u8]) {
    for part in data.split(|&byte| byte == 0) {
        if let Ok(packed) = Packed::parse(part, Sha1) {
            assert!(packed.changes(&packed).is_empty());
        }
        let _ = RefTarget::parse(part, Sha1);
        let _ = parse_log(part);
        let _ = shallow::parse(part);
        let _ = GitConfig::parse(part);
    }
}

/// The data is tried as a whole table, and as the blocks of one whose header and checksum are
/// right.
fn reftable(data: &[u8]) {
    let header = [&b"REFT\x01"[..], &[0; 19]].concat();
    let footer = [&header[..], &[0; 40]].concat();
    let checksum = crc32fast::hash(&footer).to_be_bytes();
    let framed = [&header[..], data, &footer, &checksum].concat();

    for (content, hash) in [(framed, Sha1), (data.into(), Sha1), (data.into(), Sha256)] {
        if let Ok(table) = Table::open(content, hash) {
            let _ = table.refs_around(b"refs/a");
            let _ = table.refs();
            let _ = table.logs();
        }
    }
}

/// Whatever the client sends, the request that is passed on goes to the host that was judged.
fn proxy_request(mut data: &[u8]) {
    let Ok(head) = http::read_head(&mut data) else {
        return;
    };
    let _ = http::response(&head);

    let Ok(request) = ProxyRequest::parse(&head) else {
        return;
    };
    let Some(plain) = request.plain else {
        return;
    };
    let _ = plain.body.copy(&mut data, &mut io::sink());
    if let Ok(passed_on) = ProxyRequest::parse(&plain.head(Some(""))) {
        assert!(passed_on.host == request.host);
        assert_eq!(passed_on.port, request.port);
    }
}

fn push_packet(data: &[u8]) {
    let _ = packet::parse(data);
}

/// The fields that are found are no longer than the message.
fn protobuf(data: &[u8]) {
    let nested = jj::fields(data, 1).flat_map(|inner| jj::fields(inner, 1));
    let length: usize = nested.map(<[u8]>::len).sum();
    assert!(length <= data.len());
}

#[test]
fn no_mutation_of_a_sample_panics() {
    let mut random = fastrand::Rng::with_seed(3);
    for target in TARGETS {
        for _ in 0..500 {
            let mut data = target.sample.to_vec();
            for _ in 0..random.usize(..4) {
                let at = random.usize(..data.len());
                let borrowed = target.sample[random.usize(..target.sample.len())];
                match random.u8(..4) {
                    0 => data[at] = random.u8(..),
                    1 => data[at] = borrowed,
                    2 => data.insert(at, borrowed),
                    _ => data.truncate(at + 1),
                }
            }
            (target.run)(&data);
        }
    }
}
