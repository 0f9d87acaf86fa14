//! What a mapping says about deleting the resources of a type.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Mapping, Text};
use crate::{
    Json, JsonMap,
    status::{Problem, Reason},
};

/// What is at stake when a resource of some type is deleted.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Deletion {
    /// Whether deleting it destroys data.
    pub holds_data: Option<Condition>,
    /// Whether it is the outside system's own, and so is never deleted.
    pub system: Option<Condition>,
    /// The arguments that keep it from logging in.
    pub disable: JsonMap,
}

/// `true`, `false`, or a Jinja expression over attributes and `settings`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Json")]
pub struct Condition(Text);

impl Mapping {
    /// What it says about deleting the type `name`: its own entry, else that of the longest matching pattern.
    pub fn deletion_of(&self, name: &str) -> Option<&Deletion> {
        let matching = self.deletion.iter().filter(|(pattern, _)| WildMatch::new(pattern).matches(name));
        matching.max_by_key(|(pattern, _)| (*pattern == name, pattern.len())).map(|(_, deletion)| deletion)
    }

    /// Fails if an entry of `deletion` looks like a slip for one of `all_types`, which it would leave unguarded.
    pub fn check_deletion(&self, all_types: &[String]) -> Result<(), Problem> {
        let unguarded = || all_types.iter().filter(|name| self.deletion_of(name).is_none());
        for entry in self.deletion.keys().filter(|entry| !entry.contains('*') && !all_types.contains(entry)) {
            if let Some(meant) = unguarded().find(|name| strsim::osa_distance(entry, name) == 1) {
                let cause = format!("deletion: the provider has no type {entry}; did you mean {meant}?");
                return Err(Reason::InvalidInput.because(cause).at("spec.mapping"));
            }
        }
        Ok(())
    }
}

impl Condition {
    /// Whether it holds. One that cannot be worked out does, since that keeps the resource.
    pub fn holds(&self, attributes: &JsonMap, settings: &JsonMap) -> bool {
        self.0.render(attributes, settings).as_deref() != Some("no")
    }
}

impl TryFrom<Json> for Condition {
    type Error = String;

    fn try_from(json: Json) -> Result<Self, String> {
        let expression = match json {
            Json::Bool(constant) => constant.to_string(),
            Json::String(expression) => expression,
            _ => return Err("expected true, false or an expression".to_owned()),
        };
        let text = Text::try_from(format!("{{% if {expression} %}}yes{{% else %}}no{{% endif %}}"));
        text.map(Self).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::Spec;

    /// Whether the shipped mapping says that such a resource holds data, and that it is the system's own.
    fn judge(type_name: &str, attributes: Json, settings: Json) -> (Option<bool>, bool) {
        let provider = type_name.split('_').next().unwrap();
        let source = if provider == "kafka" { "builtin/kafka" } else { provider };
        let mapping = Mapping::parse(Spec::new(source, "", Vec::new()).shipped_mapping()).unwrap();
        let Some(deletion) = mapping.deletion_of(type_name) else { return (None, false) };
        let holds = |it: &Condition| it.holds(attributes.as_object().unwrap(), settings.as_object().unwrap());
        (deletion.holds_data.as_ref().map(holds), deletion.system.as_ref().is_some_and(holds))
    }

    #[test]
    fn the_shipped_mappings_know_what_holds_data() {
        for (type_name, attributes, holds_data) in [
            ("postgresql_database", json!({"name": "shop"}), Some(true)),
            ("postgresql_grant", json!({}), Some(false)),
            ("kafka_topic", json!({"name": "orders"}), Some(true)),
            ("vault_kv_secret_v2", json!({"delete_all_versions": false}), Some(false)),
            ("vault_kv_secret_v2", json!({"delete_all_versions": true}), Some(true)),
            ("vault_generic_endpoint", json!({"path": "kv/app"}), Some(true)),
            ("vault_generic_endpoint", json!({"path": "auth/userpass/users/app"}), Some(false)),
            ("vault_pki_secret_backend", json!({}), Some(true)),
            ("vault_pki_secret_backend_role", json!({}), Some(false)),
            ("aws_secretsmanager_secret", json!({"recovery_window_in_days": 30}), Some(false)),
            ("aws_secretsmanager_secret", json!({"recovery_window_in_days": 0}), Some(true)),
            ("aws_s3_bucket", json!({}), Some(true)),
            ("aws_s3_bucket_policy", json!({}), Some(false)),
            ("aws_vpc", json!({}), None),
            ("azurerm_resource_group", json!({}), Some(true)),
        ] {
            assert_eq!(judge(type_name, attributes, json!({})).0, holds_data, "{type_name}");
        }
        for purges in [false, true] {
            let features = json!([{"key_vault": {"purge_soft_deleted_secrets_on_destroy": purges}}]);
            assert_eq!(
                judge("azurerm_key_vault_secret", json!({}), json!({"features": features})).0,
                Some(purges)
            );
        }
    }

    #[test]
    fn a_misspelt_type_is_refused_and_one_of_another_version_is_not() {
        let check = |entry: &str| {
            let mapping = Mapping::parse(&format!("deletion: {{{entry}: {{holdsData: true}}}}")).unwrap();
            mapping.check_deletion(&["local_file".to_owned()]).is_ok()
        };
        assert_eq!(["local_file", "local_folder", "local_fiel"].map(check), [true, true, false]);
    }

    #[test]
    fn the_shipped_mappings_know_a_systems_own() {
        let login = json!({"username": "admin", "database": "home", "sasl": {"username": "admin"}});
        for (type_name, own) in [
            ("postgresql_role", "admin"),
            ("postgresql_role", "pg_monitor"),
            ("postgresql_database", "home"),
            ("postgresql_database", "template1"),
            ("postgresql_schema", "public"),
            ("kafka_topic", "__consumer_offsets"),
            ("kafka_user", "admin"),
            ("vault_policy", "default"),
        ] {
            assert!(judge(type_name, json!({"name": own}), login.clone()).1, "{type_name} {own}");
            for settings in [&login, &json!({})] {
                assert!(!judge(type_name, json!({"name": "shop"}), settings.clone()).1, "{type_name}");
            }
        }
    }
}
