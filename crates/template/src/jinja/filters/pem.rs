//! Picks blocks out of PEM.

use minijinja::{Error, State, Value, value::Kwargs};
use pem::{EncodeConfig, LineEnding, Pem};

use super::{bytes, refuse, text};

pub const CERTIFICATE: &str = "CERTIFICATE";
pub const PRIVATE_KEY: &str = "PRIVATE KEY";

/// The blocks of `value` with that label, of which there is at least one. `PRIVATE KEY` stands for
/// `RSA PRIVATE KEY` and the like too.
pub fn blocks(state: &State, value: &Value, label: &str) -> Result<Vec<Pem>, Error> {
    let mut blocks = pem::parse_many(bytes(state, value)?).map_err(|_| refuse("a PEM block is malformed"))?;
    blocks.retain(|block| block.tag() == label || (label == PRIVATE_KEY && block.tag().ends_with(label)));
    if blocks.is_empty() {
        // Any other label could have come from a source.
        let label = if [CERTIFICATE, PRIVATE_KEY].contains(&label) { label } else { "such" };
        return Err(refuse(format!("the value has no {label} block in PEM form")));
    }
    Ok(blocks)
}

/// All the blocks with `label`, the one at `index`, or all but the first `skip`.
pub fn select(
    state: &State,
    value: &Value,
    label: &Value,
    index: Option<isize>,
    named: Kwargs,
) -> Result<String, Error> {
    let (index, skip) = (index.or(named.get("index")?), named.get::<Option<usize>>("skip")?);
    named.assert_all_used()?;
    let blocks = blocks(state, value, &text(state, label)?.to_ascii_uppercase())?;
    let mut chosen = blocks.get(skip.unwrap_or(0)..).unwrap_or_default();
    if let Some(index) = index {
        let index = usize::try_from(index).ok().or(chosen.len().checked_add_signed(index));
        let block = index.and_then(|index| chosen.get(index));
        chosen = std::slice::from_ref(block.ok_or_else(|| refuse("pem: there is no block at that index"))?);
    }
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    Ok(chosen.iter().map(|block| pem::encode_config(block, config)).collect())
}
