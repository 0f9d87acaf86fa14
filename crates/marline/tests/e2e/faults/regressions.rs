//! What the soak has found, each in the shortest form that shows it.

use marline_testkit::eventually;
use serde_json::json;

use super::{
    scenario::Scenario::{self, *},
    script::{
        Edit::{self, *},
        Fault::{self, *},
        Schedule, Step,
    },
    stage::Stage,
    user::User,
};

/// The audit also checks that every write has a precondition, which those of state once lacked.
pub fn schedules() -> Vec<Schedule> {
    let late_mark = Step { edits: vec![Create], fault: Some((LateWrite, 0)), meanwhile: vec![Delete] };
    vec![
        // An output that was collected with its owner was created again, over and over.
        schedule(Substitution, Rotate, Some((StaleObjects, 0)), &[Delete]),
        // A nudge was sent twice.
        schedule(Rule, Rotate, Some((LostReply, 0)), &[]),
        // A nudge landed on a new object of the same name.
        schedule(Rule, Rotate, Some((StaleObjects, 0)), &[Delete, Create]),
        // An output that was renamed again before the status had its name was left behind.
        schedule(Substitution, Revise, Some((ServerError, 1)), &[Revise]),
        schedule(Scenario::User, Revise, Some((ServerError, 3)), &[Revise]),
        // A create that arrived late left an output under a former name.
        schedule(Substitution, Revise, Some((LateWrite, 0)), &[Revise]),
        // A mark that arrived after its user had gone stayed.
        Schedule { scenario: Rule, steps: vec![late_mark, Step::default(), Step::default()] },
        // A resource whose spec had come to name a missing config could not be deleted.
        schedule(Acl, Break, None, &[]),
    ]
}

fn schedule(scenario: Scenario, edit: Edit, fault: Option<(Fault, usize)>, meanwhile: &[Edit]) -> Schedule {
    let plain = |edit| Step { edits: vec![edit], ..Step::default() };
    let struck = Step { fault, meanwhile: meanwhile.to_vec(), ..plain(edit) };
    Schedule { scenario, steps: vec![plain(Create), struck, plain(Delete)] }
}

/// A config that came back while the watch still showed its former state did not keep its credentials, so its
/// resources could not be deleted after those.
pub async fn a_config_that_comes_back_keeps_its_credentials(stage: &Stage) {
    let mut user = User::new(stage, Config).await.unwrap();
    for (edit, is_behind) in [(Create, false), (Delete, true), (Create, true), (Delete, false)] {
        match is_behind {
            true => stage.proxy.watches().freeze(|watch| watch.is_of("secrets")),
            false => stage.proxy.watches().thaw(),
        }
        if edit == Delete {
            // Otherwise the deletion may not need what was kept.
            user.make(&[Break]).await.unwrap();
            eventually("the credentials to be missed", async || user.verify().await).await;
        }
        user.make(&[edit, Mend]).await.unwrap();
        eventually(&format!("{edit:?} to be followed"), async || user.verify().await).await;
    }
}

/// A deletion that overtook the finalizer left what was then created outside. That race is inside the API server,
/// so the finalizer is taken off here.
pub async fn nothing_is_created_for_an_object_that_slipped_away(stage: &Stage) {
    let mut user = User::new(stage, Acl).await.unwrap();
    let name = user.name.clone();
    let intent = stage
        .proxy
        .trap(move |call| call.is_write() && call.is_of("marline-system") && call.subject.contains(&name));
    user.make(&[Create]).await.unwrap();
    let mut intent = intent.await.unwrap();
    stage.at(&user.paths()[0]).patch(json!({"metadata": {"finalizers": null}})).await;
    user.make(&[Delete]).await.unwrap();
    intent.forward().await;
    let state = stage.at(&intent.call.object());
    intent.answer().await;
    state.gone().await;
    user.verify().await.unwrap();
}
