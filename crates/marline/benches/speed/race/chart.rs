//! Draws the headline figures as bars, in two columns. Each piece of work has a scale of its own.

use super::{Side, scores::Comparison};

const COLUMN: usize = 480;
const PANEL: usize = 84;
const MARGIN: usize = 16;
const LINE: usize = 17;
const LONGEST_BAR: f64 = 180.0;

pub fn draw<'a>(comparisons: impl Iterator<Item = &'a Comparison>) -> String {
    let panels: Vec<_> = comparisons.filter_map(panel).collect();
    let rows = panels.len().div_ceil(2);
    let (width, height) = (2 * COLUMN + MARGIN, rows * PANEL + 2 * MARGIN + LINE);
    let placed = panels.iter().enumerate().map(|(n, panel)| {
        let (x, y) = (MARGIN + n / rows * COLUMN, MARGIN + n % rows * PANEL);
        format!("<g transform='translate({x} {y})'>\n{panel}</g>\n")
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-family='sans-serif' \
         font-size='12' fill='#1f2328'>\n<rect width='100%' height='100%' fill='white'/>\n{}\
         <text x='{MARGIN}' y='{}' fill='#59636e'>Shorter is better. Each group has its own scale.</text>\n</svg>\n",
        placed.collect::<String>(),
        height - MARGIN,
    )
}

/// None where there is nothing to compare.
fn panel(comparison: &Comparison) -> Option<String> {
    let work = &comparison.work;
    let bars = [
        comparison.of(Side::Marline).map(|entry| (entry, &*entry.name, "#0969da")),
        comparison.best_peer().map(|entry| (entry, &*entry.name, "#e16f24")),
        comparison.of(Side::Floor).map(|entry| (entry, work.floor, "#afb8c1")),
    ];
    let bars: Vec<_> = bars.into_iter().flatten().collect();
    let longest = bars.iter().map(|(entry, ..)| comparison.figure(entry)).fold(0.0, f64::max);
    if bars.len() < 2 || longest == 0.0 || work.above_floor.is_some() {
        return None;
    }
    let mut svg = format!("<text y='12' font-weight='bold'>{}</text>\n", work.name);
    for (n, (entry, name, colour)) in bars.into_iter().enumerate() {
        let (figure, top) = (comparison.figure(entry), (n + 1) * LINE + 2);
        let (length, bound) =
            ((LONGEST_BAR * figure / longest).max(1.0), if entry.samples.is_empty() { "over " } else { "" });
        svg += &format!(
            "<rect y='{top}' width='{length:.0}' height='13' fill='{colour}'/>\
             <text x='{:.0}' y='{}'>{bound}{} · {name}</text>\n",
            length + 6.0,
            top + 11,
            work.unit.show(figure),
        );
    }
    Some(svg)
}
