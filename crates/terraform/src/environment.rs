//! The environment of a provider's process. Providers take credentials from it, so it is built up from nothing.

use marline_api::{config::Trust, mapping::Mapping, provider};

/// What a tenant's process may have of the Provider's variables: the way out, and whom to trust there.
const FOR_TENANTS: [&str; 5] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// The variables for a config of that `trust`. Of two with one name, the later counts.
pub fn environment(spec: &provider::Spec, mapping: &Mapping, trust: Trust) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    if trust == Trust::OperatorIdentity {
        let own = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        // These steer the plugin protocol and its logging, which can write secrets to files.
        variables.extend(own.filter(|(name, _)| !name.starts_with("TF_") && !name.starts_with("PLUGIN_")));
    }
    variables.extend(mapping.env.clone());
    let given = spec
        .env
        .iter()
        .filter(|given| trust != Trust::Tenant || FOR_TENANTS.contains(&given.name.to_uppercase().as_str()));
    variables.extend(given.map(|given| (given.name.clone(), given.value.clone())));
    variables
}

#[cfg(test)]
mod tests {
    use marline_api::provider::Variable;

    use super::*;

    #[test]
    fn each_level_of_trust_gets_only_its_share() {
        let mut spec = provider::Spec::default();
        spec.env = ["https_proxy", "AWS_PROFILE"]
            .map(|name| Variable { name: name.into(), value: "x".into() })
            .into();
        let names = |trust| {
            Vec::from_iter(environment(&spec, &Mapping::default(), trust).into_iter().map(|(name, _)| name))
        };
        assert_eq!(names(Trust::Tenant), ["https_proxy"]);
        assert_eq!(names(Trust::Administrator), ["https_proxy", "AWS_PROFILE"]);
        assert!(names(Trust::OperatorIdentity).contains(&"PATH".to_owned()));
    }
}
