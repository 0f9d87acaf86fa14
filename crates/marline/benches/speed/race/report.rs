//! Judges the scores, and prints them as Markdown.

use super::{
    Scores, Side, chart,
    scores::{Comparison, Entry, find_or_push},
};
use crate::table::{print_markdown, verdict};

const HEADER: [&str; 6] = ["Work", "Marline", "Best peer", "Peer ÷ Marline", "Floor", "Marline ÷ floor"];

#[derive(Default)]
pub struct Report(Vec<Scores>);

impl Report {
    /// The scores of the job `title`.
    pub fn scores(&mut self, title: &'static str) -> &mut Scores {
        find_or_push(&mut self.0, |scores| scores.title == title, || Scores { title, ..Scores::default() })
    }

    /// Whether Marline or a floor has failed.
    pub fn has_failed(&self) -> bool {
        let mut failures = self.0.iter().flat_map(|scores| &scores.failures);
        failures.any(|(_, side, _)| matches!(side, Side::Marline | Side::Floor))
    }

    /// Prints Marline against its targets, then every peer's figures.
    pub fn print(&self) {
        print_markdown(&HEADER, self.comparisons().filter_map(headline).collect());
        self.0.iter().for_each(print_peers);
    }

    /// The headline figures as SVG.
    pub fn chart(&self) -> String {
        chart::draw(self.comparisons())
    }

    fn comparisons(&self) -> impl Iterator<Item = &Comparison> {
        self.0.iter().flat_map(|scores| &scores.comparisons)
    }
}

fn headline(comparison: &Comparison) -> Option<Vec<String>> {
    let (work, marline) = (&comparison.work, comparison.of(Side::Marline)?);
    let ours = comparison.figure(marline);
    let judge = |ratio: f64, bound: &str, target: Option<(String, bool)>| {
        let ratio = (ours > 0.0 && ratio.is_finite()).then(|| format!("{bound}{ratio:.2}x"));
        let target =
            target.map(|(target, is_met)| format!("{target}: {}", verdict(is_met && marline.over.is_none())));
        ratio.into_iter().chain(target).collect::<Vec<_>>().join(", ")
    };
    let peer = comparison.best_peer().map(|peer| {
        let (theirs, bound) = (comparison.figure(peer), if peer.samples.is_empty() { "over " } else { "" });
        let target = work.margin.map(|margin| (format!("≥ {margin}x"), theirs >= margin * ours));
        let against =
            if (ours, theirs) == (0.0, 0.0) { "level".into() } else { judge(theirs / ours, bound, target) };
        [format!("{}: {}", peer.name, comparison.show(peer)), against]
    });
    let floor = comparison.of(Side::Floor).map(|floor| {
        let least = comparison.figure(floor);
        let against = match work.within {
            Some(_) if least == 0.0 => verdict(ours <= 0.0).into(),
            Some(most) => judge(ours / least, "", Some((format!("≤ {most}x"), ours <= most * least))),
            None => String::new(),
        };
        [format!("{}: {}", work.floor, comparison.show(floor)), against]
    });
    Some(
        [[work.name.clone(), comparison.show(marline)], peer.unwrap_or_default(), floor.unwrap_or_default()]
            .concat(),
    )
}

/// An empty cell is work that was not tried, because the peer had passed the limit of an earlier row.
fn print_peers(scores: &Scores) {
    let is_peer = |entry: &&Entry| matches!(entry.side, Side::Defaults | Side::Best);
    let mut header = vec![scores.title];
    for entry in scores.comparisons.iter().flat_map(|comparison| &comparison.entries).filter(is_peer) {
        find_or_push(&mut header, |name| *name == entry.name, || &entry.name);
    }
    let row = |comparison: &Comparison| {
        let cell = |name: &&str| {
            comparison.entries.iter().find(|entry| entry.name == *name).map(|it| comparison.show(it))
        };
        let cells = header[1..].iter().map(|name| cell(name).unwrap_or_default());
        [comparison.work.name.clone()].into_iter().chain(cells).collect()
    };
    print_markdown(
        &header,
        scores.comparisons.iter().filter(|it| it.best_peer().is_some()).map(row).collect(),
    );
    for (name, _, cause) in &scores.failures {
        println!("\n{name} failed: {cause}");
    }
}
