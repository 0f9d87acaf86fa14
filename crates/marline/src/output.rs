//! What commands print, and the choice of its form.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use marline_api::Json;

/// The form of a report.
#[derive(clap::Args)]
pub struct ReportForm {
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    output: String,
}

/// The form of Kubernetes objects.
#[derive(clap::Args)]
pub struct ObjectForm {
    /// YAML documents, or one JSON object on each line
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", value_parser = ["yaml", "json"])]
    output: String,
}

impl ReportForm {
    pub fn is_json(&self) -> bool {
        self.output == "json"
    }

    pub fn print(&self, text: impl Display, json: &Json) -> Result<()> {
        print(&if self.is_json() { format!("{json:#}\n") } else { text.to_string() })
    }
}

impl ObjectForm {
    pub fn print(&self, object: &Json) -> Result<()> {
        print(&if self.output == "json" { format!("{object}\n") } else { yaml(object)? })
    }
}

fn yaml(object: &Json) -> Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(format!("---\n{}", serde_saphyr::to_string_with_options(object, options)?))
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_printed_reads_back_as_the_same_text(
            text in "[-+]?0?[xobX]?[0-9_.eE]{0,4}|[yYnN]|on|No|<<|~|[ \t\r\n#:'\"a-]{0,6}|(?s).{0,4}",
        ) {
            let secret = json!({"stringData": {&text: text}});
            let read = marline_manifest::parse("", &yaml(&secret).unwrap()).complete().unwrap();
            prop_assert_eq!(&read[0].value, &secret);
        }
    }
}
