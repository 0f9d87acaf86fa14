//! A resource whose login is the one that its own config connects with. No I/O.
//!
//! While such a password is being changed, the config may have the old value although the new one has
//! arrived, or the new one although it has not. So the resource remembers where the password stands in the
//! settings, and tries each value that can be in effect.

use marline_api::{Json, JsonMap, config::Settings};
use serde::{Deserialize, Serialize};

/// What is known while the config's password and the resource's may differ.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnLogin {
    /// JSON pointers to the settings that hold it.
    settings: Vec<String>,
    /// The values that have been sent, the latest first.
    values: Vec<String>,
}

impl OwnLogin {
    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    /// Notes a change from the values `sent` to the one `wanted`, if a setting holds any of them.
    ///
    /// Only settings with one of the login's `names` count. Otherwise a password that spells the config's
    /// host could send the config's credentials to the host that the next password spells.
    pub fn note(&mut self, settings: &Settings, names: &[String], sent: &[&str], wanted: &str) {
        if self.is_empty() {
            let is_it =
                |name: &String, text: &str| names.contains(name) && (text == wanted || sent.contains(&text));
            find(&settings.values, "", &is_it, &mut self.settings);
        }
        if !self.is_empty() {
            self.values.retain(|known| !sent.contains(&known.as_str()));
            self.values.splice(..0, sent.iter().map(|value| value.to_string()));
        }
    }

    /// What to try after `settings` have failed. The `wanted` value is last, since an attempt with another
    /// can set it and then fail for that very reason.
    pub fn alternatives(&self, settings: &Settings, wanted: &str) -> Vec<Settings> {
        let with = |value: &str| {
            let mut values = Json::from(settings.values.clone());
            for pointer in &self.settings {
                values.pointer_mut(pointer).into_iter().for_each(|setting| *setting = value.into());
            }
            Settings { values: JsonMap::deserialize(values).unwrap_or_default(), ..settings.clone() }
        };
        let former = self.values.iter().filter(|value| *value != wanted).map(|value| with(value));
        let mut alternatives: Vec<Settings> = former.filter(|other| other != settings).collect();
        alternatives.extend(Some(with(wanted)).filter(|last| last != settings || !alternatives.is_empty()));
        alternatives
    }
}

fn find(settings: &JsonMap, parent: &str, is_it: &impl Fn(&String, &str) -> bool, found: &mut Vec<String>) {
    for (name, setting) in settings {
        let pointer = format!("{parent}/{}", name.replace('~', "~0").replace('/', "~1"));
        match setting {
            Json::String(text) if is_it(name, text) => found.push(pointer),
            Json::Object(inner) => find(inner, &pointer, is_it, found),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settings(password: &str) -> Settings {
        let values = JsonMap::deserialize(json!({"host": "db", "sasl": {"password": password}})).unwrap();
        Settings { values, ..Settings::default() }
    }

    fn tried(login: &OwnLogin, in_config: &str, wanted: &str) -> Vec<Json> {
        let alternatives = login.alternatives(&settings(in_config), wanted);
        alternatives.iter().map(|other| other.values["sasl"]["password"].clone()).collect()
    }

    fn noted(in_config: &str, changes: &[(&[&str], &str)]) -> OwnLogin {
        let mut login = OwnLogin::default();
        for (sent, wanted) in changes {
            login.note(&settings(in_config), &["password".to_owned()], sent, wanted);
        }
        login
    }

    #[test]
    fn every_value_that_can_be_in_effect_is_tried() {
        assert_eq!(tried(&noted("a", &[(&["a"], "b")]), "a", "b"), ["b"]);
        assert_eq!(tried(&noted("b", &[(&["a"], "b")]), "b", "b"), ["a", "b"]);
        let thrice = noted("a", &[(&["a"], "b"), (&["b", "a"], "c"), (&["c", "a"], "d")]);
        assert_eq!(tried(&thrice, "a", "d"), ["c", "b", "d"]);
    }

    #[test]
    fn no_other_setting_is_ever_replaced() {
        assert!(tried(&noted("a", &[(&["x"], "y")]), "a", "y").is_empty());
        assert!(tried(&noted("a", &[(&["db"], "elsewhere")]), "a", "elsewhere").is_empty());
    }
}
