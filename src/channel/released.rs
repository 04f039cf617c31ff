//! Talking to a broker of wtjail 0.1.
//!
//! Replacing the binary leaves running jails with the old broker, while their hooks start the new
//! binary. The two differ only in how they describe a jail.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::protocol::{InnerJail, JailInfo};
use crate::core::base::bytes::Bytes;
use crate::core::terms::Origin;
use crate::spec::Spec;

#[derive(Deserialize)]
struct OldDescription {
    root: Bytes,
    policy: Value,
    terms: OldTerms,
    tmpdir: Option<Bytes>,
}

#[derive(Deserialize)]
struct OldTerms {
    allowed_refs: Vec<String>,
    default_branch: Option<String>,
}

/// The objects in a policy's lists. Each of them says where it came from.
fn entries(policy: &mut Value) -> Vec<&mut Map<String, Value>> {
    let Value::Object(keys) = policy else {
        return Vec::new();
    };
    let lists = keys.values_mut().filter_map(Value::as_array_mut);
    lists.flatten().filter_map(Value::as_object_mut).collect()
}

/// Reads an old broker's description of a jail. It has `source` and `explicit` where there is now
/// `origin`.
pub fn jail_info(answer: Value) -> serde_json::Result<JailInfo> {
    let OldDescription {
        root,
        mut policy,
        terms,
        tmpdir,
    } = serde_json::from_value(answer)?;
    for entry in entries(&mut policy) {
        let source = String::deserialize(entry.remove("source").unwrap_or(Value::Null))?;
        let was_asked_for = entry.remove("explicit") == Some(Value::Bool(true));
        let origin = match source.strip_prefix("built-in ") {
            Some(name) if was_asked_for => Origin::BuiltIn(name.into()),
            Some(name) => Origin::Default(name.into()),
            None if source == "--allow" => Origin::Option,
            None => Origin::File(source),
        };
        entry.insert("origin".into(), serde_json::to_value(origin)?);
    }

    let mut spec = Spec::with_policy(serde_json::from_value(policy)?);
    spec.allowed_refs = terms.allowed_refs;
    spec.default_branch = terms.default_branch;
    Ok(JailInfo {
        root,
        spec,
        tmpdir,
        run: None,
        removed_variables: Vec::new(),
    })
}

/// The request with which an old broker registers an inner jail.
pub fn join_request(jail: &InnerJail) -> serde_json::Result<Value> {
    let InnerJail {
        info,
        announcement,
        inherited,
    } = jail;

    // The old broker takes every grant in the list to be in force.
    let mut policy = info.spec.policy.clone();
    policy.write = policy.grants_in_force().cloned().collect();

    let mut policy = serde_json::to_value(policy)?;
    for entry in entries(&mut policy) {
        let origin = Origin::deserialize(entry.remove("origin").unwrap_or(Value::Null))?;
        entry.insert("source".into(), origin.to_string().into());
        entry.insert("explicit".into(), origin.was_asked_for().into());
    }

    let terms = json!({
        "allowed_refs": info.spec.allowed_refs,
        "default_branch": info.spec.default_branch,
        "touches": announcement.touches,
        "pid": announcement.pid,
    });
    let description = json!({
        "root": info.root,
        "policy": policy,
        "terms": terms,
        "tmpdir": info.tmpdir,
    });
    Ok(json!({"Register": [description, inherited]}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_brokers_description_comes_back_as_it_was() {
        let write = json!([
            {"path": "/a", "shape": "directory", "source": "built-in default", "explicit": false},
            {"path": "/b", "shape": "directory", "source": "--allow", "explicit": true},
            {"path": "/c", "shape": "directory", "source": "/p.toml", "explicit": true},
        ]);
        let policy = json!({
            "write": write, "protect": [], "quiet": [], "read": null, "sockets": null,
            "env": ["A"], "limits": {},
        });
        let terms = json!({
            "allowed_refs": ["refs/heads/x"], "default_branch": "trunk", "touches": [], "pid": 0,
        });

        let info =
            jail_info(json!({"root": "/w", "policy": policy, "terms": terms, "tmpdir": "/t"}))
                .unwrap();
        let origins: Vec<_> = info
            .spec
            .policy
            .write
            .iter()
            .map(|grant| grant.origin.clone())
            .collect();
        assert_eq!(
            origins,
            [
                Origin::Default("default".into()),
                Origin::Option,
                Origin::File("/p.toml".into())
            ]
        );

        let request = join_request(&InnerJail {
            info,
            announcement: Default::default(),
            inherited: Vec::new(),
        })
        .unwrap();
        assert_eq!(request["Register"][0]["policy"]["write"], write);
        assert_eq!(request["Register"][0]["terms"], terms);
    }
}
