//! `marline crd lint`.

use std::{io, path::PathBuf};

use anyhow::{Result, ensure};
use marline_check::{Code, Finding};
use marline_manifest::{Document, Mark, in_parallel};
use marline_validate::is_crd;

use crate::{
    check::report::{self, Format},
    output::print,
};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

/// Says whether the lint passes.
pub fn run(args: &Args) -> Result<bool> {
    let documents = marline_manifest::read(&args.paths).complete()?;
    let crds: Vec<_> = documents.iter().filter(|document| is_crd(&document.value)).collect();
    ensure!(!crds.is_empty(), "the input holds no CustomResourceDefinition");
    let mut findings = in_parallel(&crds, |crd| findings(crd, args.strict)).concat();
    let counts = (crds.len(), documents.len() - crds.len());
    print(&report::write(&mut findings, args.output, counts, &io::stdout()))?;
    Ok(!findings.iter().any(Finding::is_error))
}

fn findings(crd: &Document, is_strict: bool) -> Vec<Finding> {
    let finding = |found: marline_compat::Finding| {
        let finding = Finding::error(
            Code::Lint(found.check.name()),
            crd.place(&found.location, Mark::Key),
            &found.message,
        );
        let finding = if is_strict || found.is_error() { finding } else { finding.lenient() };
        Finding { field: found.path, ..finding.about(format!("{} {}", crd.name(), found.version).trim()) }
    };
    marline_compat::lint(&crd.value).into_iter().map(finding).collect()
}
