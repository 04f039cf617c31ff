//! One call in one jail, and the two steps of the road that involve guards and observers.

use std::io;

use super::facts::Decision;
use super::jail::Case;
use super::ruling::Ruling;
use crate::core::call::{Call, Op};

impl Case<'_> {
    /// Asks the guards of the caller's jail and of every jail around it. Returns the strictest
    /// ruling.
    pub(super) fn ask_guards(&self) -> Option<Ruling> {
        let mut strictest: Option<Ruling> = None;
        for jail in self.jail.chain() {
            for guard in &jail.guards {
                let Some(ruling) = guard.check(jail, self) else {
                    continue;
                };
                if strictest
                    .as_ref()
                    .is_none_or(|known| ruling.strictness() > known.strictness())
                {
                    strictest = Some(ruling);
                }
            }
        }
        strictest
    }

    /// Records what `decision` is about to let happen. After an error the call must fail.
    pub(super) fn observe(&self, decision: &Decision) -> io::Result<()> {
        if let Decision::Unread {
            warning: Some(warning),
            ..
        } = decision
        {
            self.jail.warn(warning);
        }

        if let Some(call) = self.request.call() {
            for git in self.jail.chain().flat_map(|jail| jail.git.all()) {
                git.watch_head(call)?;
            }
            if matches!(decision, Decision::Pass | Decision::ServeInGrant) {
                self.note_what_is_made(call);
            }
        }

        if decision.lets_the_call_go_on() {
            for jail in self.jail.chain() {
                for guard in &jail.guards {
                    guard.note_allowed(jail, self);
                }
            }
            self.jail.tell_observers(|observer| observer.before(self));
        }
        Ok(())
    }

    /// Keeps count of the jail's own hard links, and remembers a new socket in a shared directory.
    fn note_what_is_made(&self, call: &Call) {
        match call.op {
            Op::Link => self.jail.note_link(&call.target, &call.subject().path),
            Op::Unlink => self.jail.made().note_unlink(&call.target),
            Op::Rename { .. } if !call.op.is_exchange() => {
                self.jail.made().note_unlink(call.subject());
            }
            Op::Bind => {
                for jail in self.jail.sharing(&call.target.path) {
                    jail.shared.expect_socket(&call.target.path);
                }
            }
            _ => {}
        }
    }
}
