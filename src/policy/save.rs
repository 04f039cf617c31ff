//! `wtjail allow --save`: adding to a project's table in the user's config, whose comments and layout stay.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::config::{Author, Config, project_path, user_dir};
use super::toml_file::{MAX_SIZE, TomlFile};
use crate::core::base::files::{read_if_present, replace_keeping_owner, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lock::LockMode;
use crate::core::store::lock::lock_soon;
use crate::env;
use crate::spec::Widening;

/// Returns the config file's path.
pub fn save(meta_root: &Path, widening: &Widening) -> Result<PathBuf> {
    let dir = user_dir()
        .ok_or_else(|| Error::usage("HOME is not set, so there is no config file to save in"))?;
    let named = dir.join("config.toml");
    let failed = || format!("cannot change {}", show(&named));
    let exclusive = fs::create_dir_all(&dir)
        .and_then(|()| File::open(&dir))
        .context(failed)?;
    lock_soon(&exclusive, LockMode::Exclusive).context(failed)?;
    // Dotfile managers make it a symlink, which has to stay one.
    let path = resolve(&named).context(failed)?;
    let before = String::from_utf8(
        read_if_present(&path, MAX_SIZE)
            .context(failed)?
            .unwrap_or_default(),
    );
    let edited = before
        .context(|| "only a file in UTF-8 can be edited")
        .and_then(|text| edit(&text, meta_root, widening));
    let text = edited.map_err(|error| error.at(failed()).remedy("the file was left as it was"))?;
    Config::default().merge(
        TomlFile::decode(show(&named), text.clone().into())?,
        Author::User,
        &mut |_, _| (),
    )?;
    replace_keeping_owner(&path, 0o644, text.as_bytes()).context(failed)?;
    Ok(named)
}

fn edit(text: &str, meta_root: &Path, widening: &Widening) -> Result<String> {
    let (mark, body) = text.split_at(if text.starts_with('\u{feff}') {
        '\u{feff}'.len_utf8()
    } else {
        0
    });
    let mut document: DocumentMut = body
        .parse()
        .map_err(|error: toml_edit::TomlError| Error::config(error.message()))?;
    // A new table would go above the comments that end the file, and part them from what they are about.
    let ending = document
        .trailing()
        .as_str()
        .unwrap_or_default()
        .trim_end()
        .to_owned();
    let is_blank = document.is_empty() && ending.is_empty();
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let projects = table(document.entry("project").or_insert(implicit.into()))?;
    let known = projects
        .iter()
        .map(|(key, _)| key)
        .find(|key| project_path(key).is_ok_and(|path| path == meta_root));
    let (is_new, key) = (
        known.is_none(),
        known.map_or_else(|| written(meta_root), |key| Ok(key.to_owned()))?,
    );
    let mut new = Table::new();
    new.decor_mut().set_prefix(match &ending {
        _ if is_blank => String::new(),
        ending if ending.is_empty() => "\n".to_owned(),
        ending => format!("{ending}\n\n"),
    });
    new.set_position(Some(isize::MAX));
    if is_new {
        projects.insert(&key, new.into());
    }
    let project = projects
        .get_mut(&key)
        .ok_or_else(|| Error::bug("the project's table is gone"))?;
    let has_header = is_new && project.is_table();
    let project = table(project)?;
    for grant in &widening.paths {
        if grant.path.contains(&b'*') {
            return Err(Error::usage(format!(
                "{} has a *, which a config file takes for a pattern",
                grant.path
            )));
        }
        append(project, "write", &written(grant.path())?)?;
    }
    widening
        .refs
        .iter()
        .try_for_each(|glob| append(project, "refs", glob))?;
    widening
        .hosts
        .iter()
        .try_for_each(|host| append(project, "hosts", host))?;
    if has_header {
        document.set_trailing("");
    }
    let edited = document.to_string().replace("\r\n", "\n");
    Ok(mark.to_owned()
        + &if body.contains("\r\n") {
            edited.replace('\n', "\r\n")
        } else {
            edited
        })
}

fn table(item: &mut Item) -> Result<&mut dyn TableLike> {
    item.as_table_like_mut()
        .ok_or_else(|| Error::config("`project` must hold a table for each main checkout"))
}

/// Adds `entry` to a list, on a line of its own if the last one has one.
fn append(project: &mut dyn TableLike, key: &str, entry: &str) -> Result<()> {
    let list = project
        .entry(key)
        .or_insert(Item::Value(Array::new().into()))
        .as_array_mut();
    let list = list.ok_or_else(|| Error::config(format!("`{key}` is not a list")))?;
    if list.iter().any(|known| known.as_str() == Some(entry)) {
        return Ok(());
    }
    let lead = list
        .iter()
        .last()
        .and_then(|last| last.decor().prefix()?.as_str());
    let Some(indent) = lead.and_then(|lead| Some(lead.rsplit_once('\n')?.1.to_owned())) else {
        list.push(entry);
        return Ok(());
    };
    // A comment after the last entry stays on that entry's line.
    let mut after = String::new();
    if let Some(last) = list.iter_mut().last() {
        after.push_str(
            last.decor()
                .suffix()
                .and_then(|suffix| suffix.as_str())
                .unwrap_or_default(),
        );
        last.decor_mut().set_suffix("");
    }
    after.push_str(list.trailing().as_str().unwrap_or_default());
    let (comments, closing) = after
        .rsplit_once('\n')
        .map_or(("", after.clone()), |(above, last)| {
            (above, format!("\n{last}"))
        });
    list.push_formatted(Value::from(entry).decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing(closing);
    Ok(())
}

/// A path as a config file has it: from `~` where it can be, and with no `$` that would start a variable.
fn written(path: &Path) -> Result<String> {
    let home = env::directory("HOME")
        .and_then(|home| home.canonicalize().ok())
        .filter(|home| home.parent().is_some());
    let short = home.and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    let text = short
        .as_deref()
        .unwrap_or(path)
        .to_str()
        .map(|text| text.replace('$', "$$"));
    text.ok_or_else(|| {
        Error::usage(format!(
            "{} is not UTF-8, so a config file cannot hold it",
            show(path)
        ))
    })
}
