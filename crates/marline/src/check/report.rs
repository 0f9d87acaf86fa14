//! Prints findings, for people and for CI.

use std::{collections::BTreeSet, fmt::Write, io::IsTerminal};

use anstyle::{AnsiColor, Style};
use marline_api::Json;
use marline_check::Finding;
use marline_manifest::{Place, Snippet};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// With snippets, for people
    Text,
    /// One JSON object
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

/// The report on so many `checked` and `skipped` objects, in the order of the files, as it suits `stream`.
pub fn write(
    findings: &mut [Finding],
    format: Format,
    (checked, skipped): (usize, usize),
    stream: &impl IsTerminal,
) -> String {
    sort(findings);
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let warnings = findings.len() - errors;
    let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
    let summary = format!(
        "{} checked, {skipped} skipped: {}, {}\n",
        count(checked, "object"),
        count(errors, "error"),
        count(warnings, "warning")
    );
    match format {
        Format::Text => text(findings, stream) + &summary,
        Format::Github => findings.iter().map(annotation).collect::<String>() + &summary,
        Format::Sarif => format!("{:#}\n", sarif(findings)),
        Format::Json => {
            let findings: Vec<_> = findings.iter().map(record).collect();
            let report = json!({
                "findings": findings, "checked": checked, "skipped": skipped, "errors": errors, "warnings": warnings,
            });
            format!("{report:#}\n")
        }
    }
}

pub fn sort(findings: &mut [Finding]) {
    findings.sort_by(|Finding { place: a, .. }, Finding { place: b, .. }| {
        (&a.file, a.line, a.column).cmp(&(&b.file, b.line, b.column))
    });
}

/// Each finding with its snippet, in colour if that suits `stream`.
pub fn text(findings: &[Finding], stream: &impl IsTerminal) -> String {
    let is_coloured = stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let paint = |colour: AnsiColor| if is_coloured { colour.on_default().bold() } else { Style::new() };
    let show = |finding: &Finding| {
        let Finding { severity, code, place, help, .. } = finding;
        let level = paint(if finding.is_error() { AnsiColor::Red } else { AnsiColor::Yellow });
        let (frame, line) = (paint(AnsiColor::Blue), place.line.to_string());
        let margin = " ".repeat(line.len());
        let mut lines = vec![
            format!("{level}{severity}[{code}]{level:#}: {}", one_line(&finding.to_string())),
            format!("{frame}{margin}-->{frame:#} {}", one_line(&place.to_string())),
        ];
        if let Some(Snippet { text, underline }) = &place.snippet {
            let indentation = " ".repeat(text[..underline.start].chars().count());
            let marks =
                format!("{} {}", "^".repeat(text[underline.clone()].chars().count().max(1)), one_line(help));
            lines.extend([
                format!("{frame}{margin} |{frame:#}"),
                format!("{frame}{line} |{frame:#} {}", one_line(text)),
                format!("{frame}{margin} |{frame:#} {indentation}{level}{}{level:#}", marks.trim_end()),
            ]);
        }
        lines.join("\n") + "\n\n"
    };
    findings.iter().map(show).collect()
}

/// Names come from the input, and must not start a line that a terminal or a CI runner would obey.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn sentence(finding: &Finding) -> String {
    if finding.help.is_empty() { finding.to_string() } else { format!("{finding}; {}", finding.help) }
}

fn record(Finding { severity, code, place, object, field, message, help }: &Finding) -> Json {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    json!({
        "severity": severity.to_string(),
        "code": code.to_string(),
        "file": place.file,
        "line": known(place.line),
        "column": known(place.column),
        "object": given(object),
        "field": given(field),
        "message": message,
        "help": given(help),
        "snippet": place.snippet.as_ref().map(|snippet| &snippet.text),
    })
}

fn known(position: usize) -> Option<usize> {
    (position > 0).then_some(position)
}

/// A workflow command.
fn annotation(finding: &Finding) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let Place { file, line, column, .. } = &finding.place;
    let mut properties = format!("file={}", data(file).replace(':', "%3A").replace(',', "%2C"));
    for (name, position) in
        [("line", line), ("col", column)].into_iter().filter(|(_, position)| **position > 0)
    {
        write!(properties, ",{name}={position}").expect("a string takes any text");
    }
    format!("::{} {properties},title={}::{}\n", finding.severity, finding.code, data(&sentence(finding)))
}

fn sarif(findings: &[Finding]) -> Json {
    let result = |finding: &Finding| {
        let Place { file, line, column, .. } = &finding.place;
        let mut location = json!({"artifactLocation": {"uri": uri(file)}});
        if *line > 0 {
            location["region"] = json!({"startLine": line, "startColumn": column.max(&1)});
        }
        json!({
            "ruleId": finding.code.to_string(),
            "level": finding.severity.to_string(),
            "message": {"text": sentence(finding)},
            "locations": [{"physicalLocation": location}],
        })
    };
    let codes: BTreeSet<_> = findings.iter().map(|finding| finding.code.to_string()).collect();
    let rules: Vec<_> = codes.into_iter().map(|id| json!({"id": id})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "marline", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn uri(file: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    format!("{}{}", if file.starts_with('/') { "file://" } else { "" }, utf8_percent_encode(file, RESERVED))
}
