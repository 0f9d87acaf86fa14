//! What `marline adopt` tells its user.

use std::fmt;

use marline_api::preview::Preview;
use marline_refs::Id;
use marline_runtime::{
    Failure,
    crds::guard::{ALLOW_BREAKING, Obstacles},
};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    crd: String,
    /// Each sign that it is still active.
    pub old_controller: Vec<String>,
    objects: Vec<Line>,
    /// Each way in which Marline's schema would harm a stored object.
    breaking: Vec<String>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Verdict {
    DryRun,
    Refused,
    Adopted,
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    id: Id,
    /// What would be done, or the reason why nothing could.
    action: String,
    detail: String,
    #[serde(skip)]
    is_finding: bool,
}

impl Report {
    pub fn new(crd: &str, previews: Vec<(Id, Result<Preview, Failure>)>, obstacles: &Obstacles) -> Self {
        let line = |(id, preview): (Id, Result<Preview, Failure>)| {
            let (action, detail) = match &preview {
                Ok(Preview::Update(fields)) => ("Update".to_owned(), fields.join(", ")),
                Ok(other) => (format!("{other:?}"), String::new()),
                Err(failure) => (
                    failure.problem().map_or("Unknown".to_owned(), |problem| problem.reason.to_string()),
                    describe(failure),
                ),
            };
            Line { id, action, detail, is_finding: !matches!(preview, Ok(Preview::Keep)) }
        };
        Self {
            crd: crd.to_owned(),
            old_controller: Vec::new(),
            objects: previews.into_iter().map(line).collect(),
            breaking: obstacles.lines().collect(),
            verdict: Verdict::DryRun,
        }
    }

    /// Whether adopting would go through.
    pub fn is_possible(&self) -> bool {
        self.old_controller.is_empty() && self.breaking.is_empty()
    }

    /// Whether adopting would go through and change nothing.
    pub fn is_clean(&self) -> bool {
        self.is_possible() && !self.objects.iter().any(|line| line.is_finding)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let findings: Vec<&Line> = self.objects.iter().filter(|line| line.is_finding).collect();
        writeln!(
            f,
            "{}: {} objects, {} unchanged",
            self.crd,
            self.objects.len(),
            self.objects.len() - findings.len()
        )?;
        for Line { id, action, detail, .. } in findings {
            writeln!(f, "  {id}: {action}{}{detail}", if detail.is_empty() { "" } else { ": " })?;
        }
        if !self.breaking.is_empty() {
            writeln!(f, "BreakingChange: Marline's schema does not fit what is stored:")?;
            self.breaking.iter().try_for_each(|harm| writeln!(f, "  {harm}"))?;
        }
        writeln!(
            f,
            "The old controller {}",
            if self.old_controller.is_empty() { "shows no activity." } else { "is still active:" }
        )?;
        self.old_controller.iter().try_for_each(|sign| writeln!(f, "  {sign}"))?;
        match self.verdict {
            Verdict::DryRun => writeln!(f, "Dry run: nothing was changed."),
            Verdict::Refused if self.breaking.is_empty() => {
                writeln!(f, "Not adopted: stop the old controller first.")
            }
            Verdict::Refused => {
                writeln!(
                    f,
                    "Not adopted: change those objects first, or annotate the CRD with {ALLOW_BREAKING}=true."
                )
            }
            Verdict::Adopted => writeln!(f, "Adopted."),
        }
    }
}

pub fn describe(failure: &Failure) -> String {
    failure
        .problem()
        .map_or("it changed while it was being looked at; try again".to_owned(), ToString::to_string)
}
