//! `wtjail allow --save`: adds to a project's table in the user's config, and keeps the file's
//! comments and layout.
//!
//! Two wtjails take turns through a lock on the config directory.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike, Value};

use super::config::{Author, Config, USER_FILE, project_path, user_dir};
use super::toml_file::{BYTE_ORDER_MARK, MAX_SIZE, TomlFile};
use crate::core::base::files::{read_if_present, replace_keeping_owner, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lock::{LockMode, lock_soon};
use crate::core::store::open_directory;
use crate::env;
use crate::spec::Widening;

/// Returns the config file's path.
pub fn save(main_checkout: &Path, widening: &Widening) -> Result<PathBuf> {
    let Some(dir) = user_dir() else {
        return Err(Error::usage(
            "HOME is not set, so there is no config file to save in",
        ));
    };
    let config_path = dir.join(USER_FILE);
    let failed = || format!("cannot change {}", show(&config_path));

    fs::create_dir_all(&dir).context(failed)?;
    let locked_dir = open_directory(&dir).context(failed)?;
    lock_soon(&locked_dir, LockMode::Exclusive).context(failed)?;

    // Dotfile managers make it a symlink, which has to stay one.
    let target = resolve(&config_path).context(failed)?;
    let before = read_if_present(&target, MAX_SIZE).context(failed)?;
    let after = edit_content(before.unwrap_or_default(), main_checkout, widening)
        .map_err(|error| error.at(failed()).remedy("the file was left as it was"))?;

    // Nothing is written that the next launch could not read.
    let edited = TomlFile::decode(show(&config_path), after.clone().into())?;
    Config::default().merge(edited, Author::User, &mut |_, _| ())?;

    replace_keeping_owner(&target, 0o644, after.as_bytes()).context(failed)?;
    Ok(config_path)
}

/// Returns the file's new text, with the byte order mark and the line ends that it had.
fn edit_content(content: Vec<u8>, main_checkout: &Path, widening: &Widening) -> Result<String> {
    let text = String::from_utf8(content).context(|| "only a file in UTF-8 can be edited")?;
    let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);

    let parsed = body.parse::<DocumentMut>();
    let mut document = parsed.map_err(|error| Error::config(error.message()))?;
    let project = project_table(&mut document, main_checkout)?;
    add_widening(project, widening)?;

    let mut edited = document.to_string().replace("\r\n", "\n");
    if body.contains("\r\n") {
        edited = edited.replace('\n', "\r\n");
    }
    if text.starts_with(BYTE_ORDER_MARK) {
        edited.insert(0, BYTE_ORDER_MARK);
    }
    Ok(edited)
}

/// The table for `main_checkout`, which is added if the document has none.
fn project_table<'a>(
    document: &'a mut DocumentMut,
    main_checkout: &Path,
) -> Result<&'a mut dyn TableLike> {
    let new_table = table_for_end_of(document);

    let key = match key_for(projects(document)?, main_checkout) {
        Some(key) => key,
        None => {
            let key = path_as_written(main_checkout)?;
            let projects = projects(document)?;
            projects.insert(&key, new_table.into());

            // Inside an inline table it has no header, so it has not taken the closing comments.
            if projects.get(&key).is_some_and(Item::is_table) {
                document.set_trailing("");
            }
            key
        }
    };

    let project = projects(document)?.get_mut(&key);
    as_table(project.ok_or_else(|| Error::bug("the project's table is gone"))?)
}

/// An empty table that goes last in `document`.
///
/// It takes the comments that end the file as its prefix. It would otherwise go above them, and
/// part them from what they are about.
fn table_for_end_of(document: &DocumentMut) -> Table {
    let closing_comments = text_of(Some(document.trailing())).trim_end();
    let prefix = if !closing_comments.is_empty() {
        format!("{closing_comments}\n\n")
    } else if document.is_empty() {
        String::new()
    } else {
        "\n".to_owned()
    };

    let mut table = Table::new();
    table.decor_mut().set_prefix(prefix);
    table.set_position(Some(isize::MAX));
    table
}

/// The `project` table, which is added without a header if it is missing.
fn projects(document: &mut DocumentMut) -> Result<&mut dyn TableLike> {
    let mut without_header = Table::new();
    without_header.set_implicit(true);
    as_table(document.entry("project").or_insert(without_header.into()))
}

fn key_for(projects: &dyn TableLike, main_checkout: &Path) -> Option<String> {
    // A key that is no valid path is reported when the edited file is checked.
    let is_for_it = |key: &&str| project_path(key).is_ok_and(|path| path == main_checkout);
    let mut keys = projects.iter().map(|(key, _)| key);
    keys.find(is_for_it).map(str::to_owned)
}

fn as_table(item: &mut Item) -> Result<&mut dyn TableLike> {
    item.as_table_like_mut()
        .ok_or_else(|| Error::config("`project` must hold a table for each main checkout"))
}

fn add_widening(project: &mut dyn TableLike, widening: &Widening) -> Result<()> {
    for grant in &widening.paths {
        if grant.path.contains(&b'*') {
            let path = &grant.path;
            let message = format!("{path} has a *, which a config file takes for a pattern");
            return Err(Error::usage(message));
        }
        append(project, "write", &path_as_written(grant.path())?)?;
    }
    for glob in &widening.refs {
        append(project, "refs", glob)?;
    }
    for host in &widening.hosts {
        append(project, "hosts", host)?;
    }
    Ok(())
}

/// Adds `entry` to the list `key`, unless it is there. It gets its own line if the last one has.
fn append(project: &mut dyn TableLike, key: &str, entry: &str) -> Result<()> {
    let item = project
        .entry(key)
        .or_insert(Item::Value(Array::new().into()));
    let Some(list) = item.as_array_mut() else {
        return Err(Error::config(format!("`{key}` is not a list")));
    };
    if list.iter().any(|known| known.as_str() == Some(entry)) {
        return Ok(());
    }

    match indent_of_last(list) {
        Some(indent) => push_on_own_line(list, entry, &indent),
        None => list.push(entry),
    }
    Ok(())
}

/// Returns `None` unless the list's last entry starts a line.
fn indent_of_last(list: &Array) -> Option<String> {
    let last = list.iter().last()?;
    let (_, indent) = text_of(last.decor().prefix()).rsplit_once('\n')?;
    Some(indent.to_owned())
}

/// A comment after the last entry stays on that entry's line.
fn push_on_own_line(list: &mut Array, entry: &str, indent: &str) {
    let mut after_last = String::new();
    if let Some(last) = list.iter_mut().last() {
        after_last.push_str(text_of(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    after_last.push_str(text_of(Some(list.trailing())));

    let (comments, before_bracket) = after_last.split_at(after_last.rfind('\n').unwrap_or(0));
    list.push_formatted(Value::from(entry).decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing(before_bracket);
}

/// The whitespace and comments in one place of a document, which may have none.
fn text_of(decoration: Option<&RawString>) -> &str {
    decoration.and_then(RawString::as_str).unwrap_or("")
}

/// A path as a config file has it: from `~` where it can be, and with each `$` escaped.
fn path_as_written(path: &Path) -> Result<String> {
    let shortened = with_tilde(path);
    match shortened.as_deref().unwrap_or(path).to_str() {
        Some(text) => Ok(text.replace('$', "$$")),
        None => {
            let message = format!(
                "{} is not UTF-8, so a config file cannot hold it",
                show(path)
            );
            Err(Error::usage(message))
        }
    }
}

/// Returns `None` unless `path` is known to be in the home directory, and that is not `/`.
fn with_tilde(path: &Path) -> Option<PathBuf> {
    let home = env::directory("HOME")?.canonicalize().ok()?;
    if home == Path::new("/") {
        return None;
    }
    let rest = path.strip_prefix(home).ok()?;
    Some(Path::new("~").join(rest))
}
