//! Managed resources and their configs.

use std::sync::Arc;

use marline_api::{
    Json,
    catalog::{Catalog, ManagedType},
    config,
    confirmation::confirms_first,
    form::{self, Field, Input, Secrecy, Type},
    inputs::Inputs,
    managed::{self, EXTERNAL_NAME, FOR_PROVIDER, INIT_PROVIDER, Spec},
    mapping::Refusal,
    meta::Meta,
    status::{Problem, Reason},
    suspicious,
};
use marline_refs::Id;
use serde::Deserialize;

use crate::{
    form::Form,
    object::{Object, Role},
    reference::Reference,
    source::Target,
};

pub struct Managed {
    spec: Spec,
    ty: Arc<ManagedType>,
}

pub fn read(object: &mut Object, value: &Json, catalog: &Catalog, ty: &Arc<ManagedType>) {
    let Ok(spec) = Spec::deserialize(value) else { return };
    let flaws = [managed::poll_interval(&object.meta).err(), confirms_first(&object.meta).err()];
    for problem in flaws.into_iter().flatten() {
        object.refuse(problem);
    }
    object.warn(unnamed(&spec, ty).into_iter().collect());
    object.output = spec.connection_secret(&object.id).map(|id| (id, connection(ty)));
    object.references.push(Reference::new("spec.providerConfigRef", spec.config(&object.id, catalog), None));
    let managed = Managed { spec, ty: ty.clone() };
    object.references.extend(managed.forms(&object.id).iter().flat_map(Form::references));
    object.role = Role::Managed(Box::new(managed));
}

/// A warning if the spec leaves out a name that the provider can do without, since that gets no default.
fn unnamed(spec: &Spec, ty: &ManagedType) -> Option<Problem> {
    let argument = ty.mapping.name_argument.as_deref().unwrap_or("name");
    let field =
        ty.fields.iter().find(|field| field.argument == argument && field.input == Input::Optional)?;
    let ways = [
        field.name.clone(),
        format!("{}Prefix", field.name),
        field.secret_ref(),
        field.resource_ref(),
        field.selector(),
    ];
    let is_given = |values: &Json| ways.iter().any(|way| !values[way].is_null());
    if ty.name_argument.is_some() || is_given(&spec.for_provider) || is_given(&spec.init_provider) {
        return None;
    }
    let cause = format_args!(
        "{} is left out, and this kind does not take it from the object's name: the provider decides what \
         no name means",
        field.name
    );
    Some(Reason::InvalidInput.because(cause).at(FOR_PROVIDER).during("Unnamed"))
}

/// Notes the connection Secret of a resource whose provider is not at hand.
pub fn promise_connection(object: &mut Object, value: &Json) {
    if value["writeConnectionSecretToRef"].is_object() {
        let secret = Spec::deserialize(value).ok().and_then(|spec| spec.connection_secret(&object.id));
        object.output = secret.map(|id| (id, Target::opaque(Meta::default())));
    }
}

pub fn read_config(object: &mut Object, value: &Json, catalog: &Arc<Catalog>) {
    let Ok(spec) = config::Spec::deserialize(value) else { return };
    let credentials = &value["credentials"];
    if credentials["source"] == "Secret"
        && let Some(edge) = spec.edges(&object.id, catalog).into_iter().next()
    {
        let key = credentials["secretRef"]["key"].as_str();
        object.references.push(Reference::new("spec.credentials.secretRef", edge.target, key));
    }
    let form =
        Form { owner: &object.id, path: "spec.config", fields: &catalog.settings, values: &value["config"] };
    object.references.extend(form.references());
    object.role = Role::Config(Box::new(spec), catalog.clone());
}

/// The keys that the connection Secret of a `ty` can have.
fn connection(ty: &ManagedType) -> Target {
    let is_plain = |field: &&Field| {
        field.secrecy != Secrecy::Public && matches!(field.ty, Type::String | Type::Number | Type::Bool)
    };
    let (plain, nested): (Vec<_>, Vec<_>) =
        ty.fields.iter().filter(|field| field.has_secret()).partition(is_plain);
    let keys = plain.iter().map(|field| format!("attribute.{}", field.argument));
    // The keys of a list or map depend on its value, and lose its plural.
    let open = nested.iter().map(|field| format!("attribute.{}", field.argument.trim_end_matches('s')));
    Target::promised(Meta::default(), keys.chain(ty.mapping.connection.keys().cloned()), open.collect())
}

impl Managed {
    /// What the operator would refuse to send, as far as `inputs` tell.
    pub fn problems(&self, object: &Object, inputs: &Inputs) -> Vec<Problem> {
        let check = |part: &Form| {
            let mut arguments = part.arguments(inputs)?;
            let is_implied = part.path == FOR_PROVIDER && object.meta.annotation(EXTERNAL_NAME).is_none();
            if let Some(name) = self.ty.name_argument.as_ref().filter(|_| is_implied) {
                arguments.entry(name).or_insert_with(|| object.meta.name.as_str().into());
            }
            let Some((argument, because)) = Refusal::find(&self.ty.mapping.refuse, &arguments) else {
                return Ok(());
            };
            let field = form::spell(part.path, part.fields, std::slice::from_ref(argument));
            Err(Reason::InvalidInput.because(format_args!("the value is refused: {because}")).at(field))
        };
        self.forms(&object.id).iter().filter_map(|part| check(part).err()).collect()
    }

    /// What the operator would send, and warn of.
    pub fn warnings(&self, object: &Object, inputs: &Inputs) -> Vec<Problem> {
        let [enforced, _] = self.forms(&object.id);
        enforced.arguments(inputs).map(|all| suspicious::arguments(&self.ty, &all)).unwrap_or_default()
    }

    fn forms<'a>(&'a self, owner: &'a Id) -> [Form<'a>; 2] {
        let parts = [(FOR_PROVIDER, &self.spec.for_provider), (INIT_PROVIDER, &self.spec.init_provider)];
        parts.map(|(path, values)| Form { owner, path, fields: &self.ty.fields, values })
    }
}
