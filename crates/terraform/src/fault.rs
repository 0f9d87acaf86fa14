//! A plugin's errors, as the reconciler takes them.

use marline_cty::{Path, Step};
use marline_managed::driver::{Fault, FaultClass};
use marline_tfplugin::{Diagnostic, Error};

/// The fault for `error`. The provider's own diagnostics are of the class `diagnosed`.
pub fn from(error: Error, diagnosed: FaultClass) -> Fault {
    match error {
        Error::Diagnostics(diagnostics) => {
            let text = |Diagnostic { summary, detail, .. }: &Diagnostic| {
                if detail.is_empty() { summary.clone() } else { format!("{summary}: {detail}") }
            };
            let message = diagnostics.iter().map(text).collect::<Vec<_>>().join("; ");
            let path = diagnostics.first().and_then(|first| first.path.as_ref());
            Fault { path: path.map(names).unwrap_or_default(), ..diagnosed.because(message) }
        }
        Error::Value(error) => Fault { path: names(&error.path), ..diagnosed.because(error.cause) },
        Error::Unplanned(ref path) => Fault { path: names(path), ..diagnosed.because(&error) },
        Error::Lost { .. } | Error::Interrupted => FaultClass::Lost.because(error),
        _ => FaultClass::Failed.because(error),
    }
}

/// The attribute names along `path`.
pub fn names(path: &Path) -> Vec<String> {
    let name = |step: &Step| if let Step::Attribute(name) = step { Some(name.clone()) } else { None };
    path.0.iter().filter_map(name).collect()
}
