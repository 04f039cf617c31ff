//! The end of a hint, which offers the options in a violation's `allow`.
//!
//! While the jail runs it also offers `wtjail allow`. That part is taken out when the run ends.

use super::violation::Violation;
use crate::wording::shell_word;

const WHILE_RUNNING: &str = ", or ask the user for `wtjail allow ";
const AT_LAUNCH: &str = ", or run with ";

impl Violation {
    /// `options` are pairs of an option and its value. `running` is the name by which `wtjail
    /// allow` reaches the jail, if it can.
    pub(crate) fn offer(&mut self, options: Vec<String>, running: Option<&str>) {
        let words: Vec<_> = options.iter().map(|word| shell_word(word)).collect();
        self.allow = Some(options);

        if let Some(name) = running
            && let Some(widening) = self.as_widening()
        {
            self.hint += &format!("{WHILE_RUNNING}{} {widening}`", shell_word(name));
        }
        self.hint += &format!("{AT_LAUNCH}{}", words.join(" "));
    }

    /// The options as `wtjail allow` takes them, if it can give them all.
    pub(crate) fn as_widening(&self) -> Option<String> {
        let mut words = Vec::new();
        for [option, value] in self.allow.as_ref()?.as_chunks().0 {
            let prefix = match option.as_str() {
                "--allow" => "",
                "--allow-ref" => "--ref ",
                "--allow-host" => "--host ",
                _ => return None,
            };
            words.push(format!("{prefix}{}", shell_word(value)));
        }
        Some(words.join(" "))
    }

    pub(super) fn withdraw_offer_to_widen(&mut self) {
        if let Some((before, rest)) = self.hint.split_once(WHILE_RUNNING)
            && let Some((_, after)) = rest.split_once(&format!("`{AT_LAUNCH}"))
        {
            self.hint = format!("{before}{AT_LAUNCH}{after}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::terms::{Code, Zone};

    fn offered(running: Option<&str>) -> Violation {
        let mut violation = Violation {
            code: Code::Path.name().into(),
            path: "/app/.git/refs/heads/a b".into(),
            worktree_root: "/job".into(),
            zone: Zone::GitDir,
            operation: "rename".into(),
            program: "git".into(),
            count: 1,
            hint: "use your own branch".into(),
            allow: None,
            reference: None,
            key: None,
            host: None,
        };
        violation.offer(vec!["--allow-ref".into(), "refs/heads/a b".into()], running);
        violation
    }

    #[test]
    fn an_offer_is_quoted_for_the_shell() {
        assert_eq!(
            offered(Some("job")).hint,
            "use your own branch, or ask the user for `wtjail allow job --ref 'refs/heads/a b'`, \
             or run with --allow-ref 'refs/heads/a b'"
        );
    }

    #[test]
    fn wtjail_allow_is_offered_only_while_the_jail_runs() {
        let at_launch = "use your own branch, or run with --allow-ref 'refs/heads/a b'";
        assert_eq!(offered(None).hint, at_launch);

        let mut ended = offered(Some("job"));
        ended.withdraw_offer_to_widen();
        assert_eq!(ended.hint, at_launch);
    }
}
