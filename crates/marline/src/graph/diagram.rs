//! The graph as Graphviz or Mermaid source. Nodes are numbered, so that users' text stands only in labels.

use std::collections::HashMap;

use marline_refs::Id;

use super::Picture;
use crate::dependants::{State, plain};

pub fn dot(picture: &Picture) -> String {
    let node = |number, lines: Vec<String>, state| {
        let lines: Vec<String> = lines.iter().map(|line| dot_text(line)).collect();
        format!("  n{number} [label=\"{}\", color=\"{}\"];\n", lines.join("\\n"), colour(state))
    };
    let body =
        write(picture, node, |from, to, relation| format!("  n{from} -> n{to} [label=\"{relation}\"];\n"));
    format!("digraph marline {{\n  rankdir=LR;\n  node [shape=box, style=rounded];\n{body}}}\n")
}

pub fn mermaid(picture: &Picture) -> String {
    let node = |number, lines: Vec<String>, state| {
        let lines: Vec<String> = lines.iter().map(|line| mermaid_text(line)).collect();
        format!("  n{number}[\"{}\"]\n  style n{number} stroke:{}\n", lines.join("<br>"), colour(state))
    };
    format!(
        "flowchart LR\n{}",
        write(picture, node, |from, to, relation| format!("  n{from} -->|{relation}| n{to}\n"))
    )
}

fn write(
    picture: &Picture,
    node: impl Fn(usize, Vec<String>, State) -> String,
    edge: impl Fn(usize, usize, &str) -> String,
) -> String {
    let (mut text, mut numbers) = (String::new(), HashMap::<&Id, usize>::new());
    for (number, (id, verdict)) in picture.verdicts.iter().enumerate() {
        let mut lines =
            vec![id.to_string().replace('\'', ""), format!("{:?} {}", verdict.state, verdict.reason)];
        lines.extend(picture.warnings.get(id).map(|_| "reads a login key directly".to_owned()));
        text += &node(number, lines.iter().map(|line| plain(line.trim_end())).collect(), verdict.state);
        numbers.insert(id, number);
    }
    text.extend(
        picture.edges().map(|(from, to)| edge(numbers[from], numbers[to], picture.relation(from, to))),
    );
    text
}

fn colour(state: State) -> &'static str {
    match state {
        State::Current => "green",
        State::Behind => "red",
        State::RollingOut | State::Unknown => "orange",
        State::Untracked => "gray",
    }
}

fn dot_text(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

fn mermaid_text(text: &str) -> String {
    let escape = |c: char| {
        if c.is_ascii_alphanumeric() || " -./".contains(c) {
            c.to_string()
        } else {
            format!("#{};", c as u32)
        }
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text() {
        let name = r#"a"] --> <b>&\N"#;
        assert_eq!(dot_text(name), r#"a\"] --> <b>&amp;\\N"#);
        assert_eq!(mermaid_text(name), "a#34;#93; --#62; #60;b#62;#38;#92;N");
    }
}
