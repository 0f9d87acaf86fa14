//! `marline rotate`: writes a fresh random value, unless something says that it would not arrive, then waits.

mod confirmers;
mod owners;
mod previous;
mod readers;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use marline_api::{resource::Resource, source::Source};
use marline_refs::Input;
use marline_runtime::random;
use serde_json::json;

use self::previous::Previous;
use crate::{
    dependants::{Place, Survey, Target, plain},
    wait::Waiting,
};

#[derive(clap::Args)]
pub struct Args {
    /// The Secret
    #[arg(value_name = "secret/NAME", value_parser = Target::parse)]
    target: Target,
    /// The key to give a new value
    #[arg(long)]
    key: String,
    /// Return to the value that the last `marline rotate` replaced
    #[arg(long)]
    undo: bool,
    /// Skip the checks
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    place: Place,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut survey = args.place.survey(Some(&args.target)).await?;
    let input = Input::new(survey.root.as_ref().expect("it has a target"), &args.key);
    ensure!(input.source.is_secret(), "only a Secret can be rotated");
    let graph = survey.take().await?;
    let secret = graph.root(&input.source)?;
    let keys = || Vec::from_iter(secret.keys().map(String::as_str)).join(", ");
    let present = secret.values.as_ref().and_then(|values| values.get(&args.key));
    let present =
        present.with_context(|| format!("{} has no key '{}'; it has: {}", input.source, args.key, keys()))?;
    ensure!(!secret.immutable, "{} is immutable", input.source);
    let previous = Previous::load(&survey, &input).await?;

    let value = if args.undo { previous.value()? } else { random::password().into() };
    let mut objections = Vec::new();
    if args.undo && !previous.was_replaced_by(secret) && value != *present {
        objections
            .push(format!("{input} has changed since it was last rotated, and that value would be lost"));
    } else if !args.undo && !args.force {
        objections.extend(graph.blindness());
        objections.extend(owners::objection(&survey.client, &input.source).await?);
        objections.extend(readers::objections(&survey, &graph, &input, &value).await?);
        objections
            .extend(confirmers::objections(&survey.client, &graph, &input, args.waiting.timeout).await?);
    }
    if !objections.is_empty() && !args.force {
        let lines: String = objections.iter().map(|objection| format!("  {}\n", plain(objection))).collect();
        let text = format!("Nothing was changed, because:\n{lines}--force goes ahead all the same.\n");
        args.waiting.output.print(text, &json!({"objections": objections}))?;
        graph.mention_hidden();
        return Ok(ExitCode::FAILURE);
    }

    if !args.undo {
        // A refusal must come before the value that is kept now is given up.
        write(&survey, &input, secret, &value, "?dryRun=All").await?;
        previous.save(&survey, secret, &value).await?;
    }
    if value == *present {
        eprintln!("The previous value is already that of {input}.");
    } else {
        write(&survey, &input, secret, &value, "").await?;
        eprintln!("Wrote {} value to {input}.", if args.undo { "the previous" } else { "a new" });
    }
    let code = args.waiting.wait(&mut survey).await?;
    if code != ExitCode::SUCCESS && !args.undo {
        eprintln!(
            "The rotation goes on by itself. The same command with --undo returns to the previous value."
        );
    }
    Ok(code)
}

/// Sets the key, unless the Secret has changed since it was checked.
async fn write(
    survey: &Survey,
    Input { source, key }: &Input,
    secret: &Source,
    value: &[u8],
    query: &str,
) -> Result<()> {
    let metadata = json!({"resourceVersion": secret.meta.resource_version.to_string()});
    let patch = json!({"metadata": metadata, "data": {key: BASE64_STANDARD.encode(value)}});
    survey.client.write(Method::PATCH, &(Resource::secrets().path(source) + query), &patch).await?;
    Ok(())
}
