//! References and selectors from one managed resource to another.

use marline_refs::Id;
use serde::{Deserialize, Serialize};

use crate::{
    Json,
    form::{Field, Target},
    meta::{Meta, Strings},
    resource::Scope,
    status::Status,
};

/// The status field that lists what each reference resolved to.
pub const RESOLVED: &str = "references";

/// The three ways in which a user may have set a field that another resource can supply.
pub struct Choice<'a> {
    /// The field.
    pub field: &'a Field,
    /// The kind that can supply it.
    pub target: &'a Target,
    owner: &'a Id,
    given: &'a Json,
    references: Vec<Reference>,
    selector: Option<Selector>,
}

/// The way that counts.
pub enum Decision<'a> {
    /// The value stands in the spec, or is not set.
    Given(Option<&'a Json>),
    /// It comes from the resources that [`Choice::named`] gives.
    Named,
    /// It comes from the resources that match.
    Selected(&'a Selector),
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    namespace: Option<String>,
    #[serde(default)]
    policy: Policy,
}

/// Picks resources by label.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    /// The labels that a resource must have.
    pub match_labels: Strings,
    match_controller_ref: bool,
    namespace: Option<String>,
    /// When it is resolved, and whether it has to be.
    pub policy: Policy,
}

/// When a reference is resolved, and whether it has to be.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Policy {
    resolve: String,
    resolution: String,
}

/// What a reference resolved to. It is kept in status, since the spec is the user's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    /// The path of the field.
    pub field: String,
    /// The resource that supplied the value.
    #[serde(flatten)]
    pub target: Id,
    /// That value.
    pub value: String,
}

impl<'a> Choice<'a> {
    /// What `values`, an object of `owner`'s spec, says about `field`.
    pub fn new(owner: &'a Id, field: &'a Field, target: &'a Target, values: &'a Json) -> Self {
        let references = &values[field.resource_ref()];
        let references = references.as_array().map_or(std::slice::from_ref(references), Vec::as_slice);
        Self {
            field,
            target,
            owner,
            given: &values[&field.name],
            references: references.iter().filter_map(|item| Reference::deserialize(item).ok()).collect(),
            selector: Selector::deserialize(&values[field.selector()]).ok(),
        }
    }

    /// Whether the user set the field in any way.
    pub fn is_set(&self) -> bool {
        !matches!(self.decide(), Decision::Given(None))
    }

    /// Applies Crossplane's precedence: the value, the reference, the selector, unless a policy says `Always`.
    pub fn decide(&self) -> Decision<'_> {
        let is_given = !(self.given.is_null() || *self.given == "" || *self.given == Json::Array(Vec::new()));
        match &self.selector {
            Some(selector) if selector.policy.is_always() => Decision::Selected(selector),
            None if self.references.iter().any(|reference| reference.policy.is_always()) => Decision::Named,
            _ if is_given => Decision::Given(Some(self.given)),
            _ if !self.references.is_empty() => Decision::Named,
            Some(selector) => Decision::Selected(selector),
            None => Decision::Given(Some(self.given).filter(|given| !given.is_null())),
        }
    }

    /// The resources that are referred to by name.
    pub fn named(&self) -> impl Iterator<Item = (Id, &Policy)> {
        let references = self.references.iter();
        references
            .map(|reference| (self.id(reference.namespace.as_deref(), &reference.name), &reference.policy))
    }

    /// All the resources that `selector` picks from, as an id with no name.
    pub fn candidates(&self, selector: &Selector) -> Id {
        self.id(selector.namespace.as_deref(), "")
    }

    fn id(&self, namespace: Option<&str>, name: &str) -> Id {
        let namespace = namespace.filter(|namespace| self.owner.is_namespaced() && !namespace.is_empty());
        self.target.resource(Scope::of(self.owner)).kind.id(namespace.unwrap_or(&self.owner.namespace), name)
    }
}

impl Selector {
    /// Whether the selector of `owner` picks `candidate`.
    pub fn matches(&self, owner: &Meta, candidate: &Meta) -> bool {
        let same_controller =
            owner.controller().zip(candidate.controller()).is_some_and(|(a, b)| a.uid == b.uid);
        self.match_labels.iter().all(|(key, value)| candidate.labels.get(key) == Some(value))
            && (same_controller || !self.match_controller_ref)
    }
}

impl Policy {
    /// Whether the resource can do without it.
    pub fn is_optional(&self) -> bool {
        self.resolution == "Optional"
    }

    fn is_always(&self) -> bool {
        self.resolve == "Always"
    }
}

impl Resolved {
    /// Those that `status` lists.
    pub fn all_in(status: &Status) -> Vec<Self> {
        status.get(RESOLVED).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{form::Type, resource::Resource};

    #[test]
    fn the_value_wins_then_the_reference_then_the_selector_unless_a_policy_says_always() {
        let resource = Resource::new("test/v1", "Role", Scope::Namespaced);
        let owner = resource.kind.id("ns", "db");
        let target = Target { resources: [resource.clone(), resource], value: None };
        let field = Field::new("owner", Type::String);
        let (named, always) = (json!({"name": "a"}), json!({"name": "a", "policy": {"resolve": "Always"}}));
        for (values, expected) in [
            (json!({}), "unset"),
            (json!({"owner": "x", "ownerRef": named, "ownerSelector": {}}), "given"),
            (json!({"owner": "", "ownerRef": named, "ownerSelector": {}}), "named"),
            (json!({"ownerSelector": {}}), "selected"),
            (json!({"owner": "x", "ownerRef": always}), "named"),
            (json!({"owner": "x", "ownerRef": always, "ownerSelector": {}}), "given"),
            (json!({"owner": "x", "ownerRef": named, "ownerSelector": always}), "selected"),
        ] {
            let decision = match Choice::new(&owner, &field, &target, &values).decide() {
                Decision::Given(None) => "unset",
                Decision::Given(Some(_)) => "given",
                Decision::Named => "named",
                Decision::Selected(_) => "selected",
            };
            assert_eq!(decision, expected, "{values}");
        }
    }
}
