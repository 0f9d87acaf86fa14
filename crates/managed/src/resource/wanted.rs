//! What a resource asks for, with every reference resolved.

use marline_api::{
    Json, JsonMap,
    form::{self, Resolver, SecretReader},
    inputs::Inputs,
    managed::{
        EXTERNAL_NAME, EdgeFinder, FOR_PROVIDER, INIT_PROVIDER,
        reference::{Choice, Resolved},
    },
    mapping::Refusal,
    status::{Problem, Reason},
};
use marline_refs::Id;

use super::Pass;

#[derive(Clone)]
pub struct Wanted {
    /// The arguments that are enforced, its name included.
    pub arguments: JsonMap,
    /// Those with `initProvider`'s added. A problem there matters only to a create.
    pub at_creation: Result<JsonMap, Problem>,
    /// Where `initProvider` has values.
    pub initial_shape: Json,
    /// Whether the name is a default rather than the user's word.
    pub is_name_implied: bool,
    /// What the spec asks for that cannot be done. It is reported once the rest has been.
    pub unmet: Option<Problem>,
}

struct Resolution<'a, 'b> {
    pass: &'a mut Pass<'b>,
    /// Without a reader, Secrets are left out.
    secrets: Option<SecretReader<'a>>,
    resolved: Vec<Resolved>,
}

impl Resolver for Resolution<'_, '_> {
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem> {
        self.secrets.as_mut().map_or(Ok(Json::Null), |secrets| secrets.read(&source, key))
    }

    fn resources(&mut self, path: &str, choice: Choice) -> Result<Option<Json>, Problem> {
        let value = self.pass.follow(path, &choice, &mut self.resolved);
        value.map_err(|problem| problem.during("CannotResolveResourceReferences"))
    }
}

impl Pass<'_> {
    /// Resolves the spec. Without `inputs`, as for a deletion, it does without Secrets.
    pub(super) fn wanted(&mut self, inputs: Option<&Inputs>) -> Result<Wanted, Problem> {
        let (id, fields, spec) = (&self.object.id, &self.ty.fields, self.spec);
        let mut resolution =
            Resolution { pass: self, secrets: inputs.map(SecretReader::new), resolved: Vec::new() };
        let arguments = form::collect(id, FOR_PROVIDER, fields, &spec.for_provider, &mut resolution);
        // What is used at creation only is not kept up to date, so it is not stamped.
        let stamp = std::mem::replace(&mut resolution.secrets, inputs.map(SecretReader::new))
            .map(|secrets| secrets.stamp);
        let initial = form::collect(id, INIT_PROVIDER, fields, &spec.init_provider, &mut resolution);
        let resolved = resolution.resolved;
        self.findings.stamp = stamp.unwrap_or_default();
        let mut arguments = arguments?;
        self.findings.references = Some(resolved);

        let initial_shape: Json =
            form::collect(id, INIT_PROVIDER, fields, &spec.init_provider, &mut EdgeFinder::default())?.into();
        let implied = self.ty.name_argument.as_ref().filter(|name| !arguments.contains_key(*name));
        if let Some(argument) = implied {
            let initial = initial_shape.get(argument).filter(|name| name.is_string());
            arguments.insert(argument.clone(), self.implied_name(argument, initial));
        }
        self.check(FOR_PROVIDER, &arguments)?;
        let unmet = self.keep_login(&mut arguments, &initial_shape);
        let at_creation = initial.and_then(|initial| {
            self.check(INIT_PROVIDER, &initial)?;
            Ok(form::completed(arguments.clone().into(), &initial.into()))
        });
        Ok(Wanted { arguments, at_creation, initial_shape, is_name_implied: implied.is_some(), unmet })
    }

    fn implied_name(&self, argument: &str, initial: Option<&Json>) -> Json {
        let external = self.object.meta.annotation(EXTERNAL_NAME).and_then(|name| self.ty.name_from(name));
        let known =
            self.memory.record.observed.as_ref().and_then(|observed| observed.attributes.get(argument));
        let known = known.filter(|name| name.is_string()).or(initial).cloned();
        external.map(Json::from).or(known).unwrap_or_else(|| self.object.meta.name.as_str().into())
    }

    /// Providers accept the removal of a password, and leave the old one working.
    fn keep_login(&self, arguments: &mut JsonMap, initial_shape: &Json) -> Option<Problem> {
        let logins = &self.ty.mapping.login;
        let is_kept = |name: &String| {
            arguments.contains_key(name)
                || !initial_shape[name].is_null()
                || self.ty.mapping.generate.contains(name)
        };
        if logins.iter().any(is_kept) {
            return None;
        }
        let (name, value) =
            logins.iter().find_map(|name| self.memory.record.arguments.get_key_value(name))?;
        arguments.insert(name.clone(), value.clone());
        let cause = format!(
            "removing it does not stop the last value from working; put it back, or move it to {INIT_PROVIDER}"
        );
        Some(Reason::InvalidInput.because(cause).at(form::spell(
            FOR_PROVIDER,
            &self.ty.fields,
            std::slice::from_ref(name),
        )))
    }

    fn check(&self, root: &str, arguments: &JsonMap) -> Result<(), Problem> {
        let Some((argument, because)) = Refusal::find(&self.ty.mapping.refuse, arguments) else {
            return Ok(());
        };
        let field = form::spell(root, &self.ty.fields, std::slice::from_ref(argument));
        Err(Reason::InvalidInput.because(format_args!("the value is refused: {because}")).at(field))
    }
}

impl Wanted {
    /// Enforces an argument that the spec does not give.
    pub fn set(&mut self, name: &str, value: Json) {
        for arguments in self.at_creation.iter_mut().chain([&mut self.arguments]) {
            arguments.insert(name.to_owned(), value.clone());
        }
    }

    /// The arguments that say which resource is meant.
    pub fn identity(&self) -> &JsonMap {
        self.at_creation.as_ref().unwrap_or(&self.arguments)
    }
}
