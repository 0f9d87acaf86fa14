//! The graph as a tree, for a terminal.

use std::collections::HashSet;

use anstyle::{AnsiColor, Style};
use marline_refs::Id;

use super::Picture;
use crate::dependants::{State, Survey, plain};

/// Deeper levels are not indented further, or a long chain would take quadratic room.
const INDENT_LIMIT: usize = 300;

/// An object that is reached in several ways has its dependants below the first.
pub fn draw(picture: &Picture, survey: &Survey, is_coloured: bool) -> String {
    let paint = |style: Style, text: &str| {
        if is_coloured { format!("{style}{text}{style:#}") } else { text.to_owned() }
    };
    let (dim, yellow) = (Style::new().dimmed(), AnsiColor::Yellow.on_default());
    let is_below: HashSet<&Id> = picture.edges().map(|(_, to)| to).collect();
    let all = || picture.verdicts.keys().copied();
    let (mut text, mut drawn) = (String::new(), HashSet::new());

    // What is left after the true roots is a cycle.
    for root in survey.root.iter().chain(all().filter(|id| !is_below.contains(id))).chain(all()) {
        let mut pending =
            Vec::from_iter((!drawn.contains(root)).then_some((None, root, String::new(), ["", ""])));
        while let Some((above, id, indent, [branch, trunk])) = pending.pop() {
            let namespace = if id.is_namespaced() && *id.namespace != *survey.namespace {
                format!("{}/", id.namespace)
            } else {
                String::new()
            };
            let name = paint(Style::new().bold(), &plain(&format!("{namespace}{}", id.name)));
            text += &format!("{}{} {name}", paint(dim, &format!("{indent}{branch}")), id.kind.name);
            if above.is_some_and(|above| picture.relation(above, id) == "confirms") {
                text += &paint(AnsiColor::Cyan.on_default(), " (confirms first)");
            }
            if !drawn.insert(id) {
                text += &format!("  {}\n", paint(dim, "see above"));
                continue;
            }

            let verdict = &picture.verdicts[id];
            let style = match verdict.state {
                State::Current => AnsiColor::Green.on_default(),
                State::Behind => AnsiColor::Red.on_default(),
                State::RollingOut | State::Unknown => yellow,
                State::Untracked => dim,
            };
            text +=
                format!("  {}  {}", paint(style, &format!("{:?}", verdict.state)), verdict.why()).trim_end();
            text += "\n";
            let indent = if indent.len() < INDENT_LIMIT { indent + trunk } else { indent };
            if let Some(warning) = picture.warnings.get(id) {
                text +=
                    &format!("{}{}\n", paint(dim, &indent), paint(yellow, &format!("! {}", plain(warning))));
            }

            // Confirmers come first, as they do in a rotation.
            let mut below: Vec<&Id> = picture.graph.below(id).rev().collect();
            below.sort_by_key(|other| picture.relation(id, other) == "confirms");
            for (n, other) in below.into_iter().enumerate() {
                pending.push((
                    Some(id),
                    other,
                    indent.clone(),
                    if n == 0 { ["└─ ", "   "] } else { ["├─ ", "│  "] },
                ));
            }
        }
    }
    text
}
