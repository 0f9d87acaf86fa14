//! Values that can be used, but are hardly what was meant. No warning quotes one.

use crate::{
    JsonMap,
    catalog::ManagedType,
    form,
    managed::FOR_PROVIDER,
    source::Source,
    status::{Problem, Reason},
};

/// The words by which a key of a Secret shows that clients log in with it.
const LOGIN_WORDS: [&str; 7] = ["password", "passwd", "pass", "pwd", "token", "secret", "apikey"];

/// A warning about the value of `field`.
pub(crate) fn warning(field: impl ToString, cause: impl ToString) -> Problem {
    Reason::InvalidInput.because(cause).at(field).during("SuspiciousValue")
}

/// The warnings about the secret ones among the `arguments` of a resource.
pub fn arguments(ty: &ManagedType, arguments: &JsonMap) -> Vec<Problem> {
    let judge = |(path, value): (String, String)| {
        let cause = of_value(&value, ty.mapping.login.contains(&path))?;
        let steps: Vec<String> = path.split('.').map(str::to_owned).collect();
        Some(warning(form::spell(FOR_PROVIDER, &ty.fields, &steps), cause))
    };
    form::secrets(&ty.fields, &arguments.clone().into()).into_iter().filter_map(judge).collect()
}

/// The warnings about the values of a Secret or ConfigMap.
pub fn values(source: &Source) -> Vec<Problem> {
    let judge = |(key, value): (&String, &Vec<u8>)| {
        let name = key.to_ascii_lowercase().replace(['-', '_'], "");
        let is_login = LOGIN_WORDS.iter().any(|word| name.ends_with(word));
        Some(warning(format_args!("data[{key}]"), of_value(str::from_utf8(value).ok()?, is_login)?))
    };
    source.values.iter().flatten().filter_map(judge).collect()
}

fn of_value(value: &str, is_login: bool) -> Option<&'static str> {
    let core = value.trim();
    if core.starts_with("ENC[") && core.ends_with(']') {
        Some("the value is still encrypted, as by SOPS, and is used as it stands")
    } else if !is_login || core.contains('\n') {
        // A file, such as a key in PEM, does end in a line break.
        None
    } else if value.ends_with(['\n', '\r']) {
        Some("the value ends in a line break, which is part of it; `echo` adds one and `printf %s` does not")
    } else if core != value || value.starts_with('\u{feff}') {
        Some("the value begins or ends with white space or a byte order mark, which is part of it")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meta::Meta;

    #[test]
    fn a_slip_is_told_without_its_value_and_a_file_is_left_alone() {
        for (key, value, expected) in [
            ("password", "hunter2\n", "line break"),
            ("DB_PASSWORD", "hunter2\r\n", "line break"),
            ("api-key", " hunter2", "white space"),
            ("token", "\u{feff}hunter2", "byte order mark"),
            ("host", "ENC[AES256_GCM,data:hunter2,type:str]", "still encrypted"),
            ("password", "hunter 2", ""),
            ("secret", "-----BEGIN\nhunter2\n-----END\n", ""),
            ("app.conf", "hunter2\n", ""),
        ] {
            let source = Source::new(Meta::default(), "Opaque", [(key.into(), value.into())].into());
            let told: String = values(&source).iter().map(Problem::to_string).collect();
            assert!(told.contains(expected) && told.is_empty() == expected.is_empty(), "{key}: {told}");
            assert!(!told.contains("hunter"));
        }
    }
}
