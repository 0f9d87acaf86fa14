//! What users can set.

use marline_api::{
    catalog::Offer,
    form::{Field, Input, Secrecy, Type},
};

fn field(argument: &str, ty: Type, description: &str) -> Field {
    Field { description: description.to_owned(), ..Field::new(argument, ty) }
}

fn secret(argument: &str, description: &str) -> Field {
    Field { secrecy: Secrecy::Secret, ..field(argument, Type::String, description) }
}

fn required(field: Field) -> Field {
    Field { input: Input::Required, ..field }
}

/// The settings of a config.
pub fn settings() -> Vec<Field> {
    let authority = secret("ca_cert", "The authorities to trust in place of the system's, as PEM.");
    vec![
        field(
            "url",
            Type::String,
            "The Admin API, such as https://kong-admin.kong:8444. It may end in a workspace.",
        ),
        secret("token", "Sent in the header Kong-Admin-Token."),
        Field { secrecy: Secrecy::SecretOrInline, ..authority },
        secret("client_cert", "The certificate to show to the gateway, as PEM."),
        secret("client_key", "Its private key, as PEM."),
        field(
            "tag",
            Type::String,
            "The tag that marks a plugin as Marline's. The default is managed-by-marline.",
        ),
    ]
}

/// The one resource type.
pub fn plugin() -> Offer {
    let strings = || Type::List(Type::String.into());
    let patch = vec![
        required(field("path", Type::String, "Where the value goes, as a JSON pointer.")),
        required(secret("value", "One JSON value.")),
    ];
    let fields = vec![
        required(field("name", Type::String, "The Kong plugin, such as rate-limiting.")),
        field("config", Type::Any, "Its configuration."),
        secret("config_from", "Its whole configuration, as JSON or YAML."),
        field("config_patches", Type::List(Type::Object(patch).into()), "Values to add to config, in order."),
        field("enabled", Type::Bool, "Whether it runs. By default it does."),
        field("protocols", strings(), "The protocols that it runs on."),
        field("instance_name", Type::String, "A name for this use of the plugin."),
        field("ordering", Type::Any, "The plugins to run before or after, on Kong Enterprise."),
        field("tags", strings(), "Tags besides Marline's own."),
        Field { input: Input::None, ..field("id", Type::String, "Its id on the gateway.") },
    ];
    Offer {
        name: "kong_plugin".to_owned(),
        description: "A global plugin of a Kong gateway.".to_owned(),
        fields,
    }
}
