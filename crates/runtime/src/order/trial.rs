//! Lets the templates try a new login before its confirmer sends it.
//!
//! The change wakes them anyway, and they render before they wait for the confirmer, so this costs no request.

use std::{sync::Arc, time::Duration};

use marline_api::templated_secret;
use marline_refs::{Access, Id, Input};
use tokio::{sync::Notify, time::timeout};

use super::obstacles::can_hold;
use crate::{Runtime, index::Index, queue::Priority};

/// How long a confirmer waits for them.
const PATIENCE: Duration = Duration::from_secs(10);
/// The end of a turn is announced a moment before its queue shows it, so one look can come too early.
const SECOND_LOOK: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Trial {
    /// Whether templates are reconciled; `None` until a new leader has found out.
    are_reconciled: Option<bool>,
    /// The templates that failed under the former leader, and may not have had a turn since. The graph does not
    /// lead to one whose reference is mistyped.
    suspects: Vec<Id>,
    pub turn_ended: Arc<Notify>,
}

impl Runtime {
    /// Notes that the templates are about to be reconciled, and which of them were `failing` until now.
    pub fn start_templates(&self, failing: Vec<Id>) {
        let trial = &mut self.index.lock().order.trial;
        (trial.are_reconciled, trial.suspects) = (Some(true), failing);
    }

    /// Notes that the templates, unless they have started by now, are not to be waited for.
    pub fn stop_expecting_templates(&self) {
        self.index.lock().order.trial.are_reconciled.get_or_insert(false);
    }

    /// Returns once the templates with a say over `confirmer` have rendered the new value of `keys`, or failed to.
    pub(super) async fn let_templates_try(&self, confirmer: &Id, keys: &[Input]) {
        let trial = async {
            self.until(|index| index.order.trial.are_reconciled.is_some()).await;
            let templates = self.index.lock().hurry_templates(confirmer, keys);
            for template in &templates {
                self.until(|index| !index.is_rendering(template)).await;
            }
        };
        timeout(PATIENCE, trial).await.ok();
    }

    async fn until(&self, holds: impl Fn(&Index) -> bool) {
        let turn_ended = self.index.lock().order.trial.turn_ended.clone();
        loop {
            let ended = turn_ended.notified();
            if holds(&self.index.lock()) {
                return;
            }
            timeout(SECOND_LOOK, ended).await.ok();
        }
    }
}

impl Index {
    /// The templates that have yet to try the new value of `keys`. None of them is left behind start-up checks.
    fn hurry_templates(&mut self, confirmer: &Id, keys: &[Input]) -> Vec<Id> {
        let mut suspects = std::mem::take(&mut self.order.trial.suspects);
        suspects.retain(|suspect| self.is_rendering(suspect));
        self.order.trial.suspects = suspects;

        let (kind, sources) = (templated_secret::resource().kind, self.sources_of(keys));
        let readers = sources.iter().flat_map(|source| self.graph.consumers(Access::Reads, source));
        let templates = readers.filter(|id| id.kind == kind).chain(&self.order.trial.suspects);
        let templates = templates.filter(|id| can_hold(id, confirmer, keys) && self.is_rendering(id));
        let templates = Vec::from_iter(templates.cloned());
        if let Some(queue) = self.queues.get_mut(&kind) {
            for template in &templates {
                if queue.is_woken(template) {
                    queue.wake(template, Priority::Wide);
                }
            }
        }
        templates
    }

    fn is_rendering(&self, template: &Id) -> bool {
        let Some(queue) = self.queues.get(&template.kind) else { return false };
        let has_tried =
            || self.order.holds.contains_key(template) || self.order.obstacles.broken.contains_key(template);
        self.order.trial.are_reconciled == Some(true)
            && (queue.is_woken(template) || (queue.is_busy(template) && !has_tried()))
    }
}
