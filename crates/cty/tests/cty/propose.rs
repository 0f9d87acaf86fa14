use marline_cty::{Field, Nesting, Type};
use serde_json::{Value as Json, json};

use crate::{attributes, block, blocks, computed, nested, optional, rule, state};

#[track_caller]
fn assert_proposes(field: Field, prior: Json, config: Json, expected: Json) {
    let schema = block([("f", field)]);
    let [prior, config, expected] =
        [prior, config, expected].map(|json| state(&schema.ty(), json!({"f": json})));
    assert_eq!(schema.propose(&prior, &config).to_plain_json(), expected.to_plain_json());
}

#[test]
fn only_a_computed_attribute_left_open_keeps_its_prior_value() {
    assert_proposes(computed(optional(Type::Number)), json!(1), json!(null), json!(1));
    assert_proposes(computed(optional(Type::Number)), json!(1), json!(2), json!(2));
    assert_proposes(optional(Type::Number), json!(1), json!(null), json!(null));
}

#[test]
fn a_single_block_is_merged_or_removed() {
    let field = || nested(blocks(Nesting::Single, rule()));
    let prior = || json!({"name": "a", "id": "1"});
    assert_proposes(field(), prior(), json!({"name": "b"}), json!({"name": "b", "id": "1"}));
    assert_proposes(field(), prior(), json!(null), json!(null));
}

#[test]
fn lists_pair_by_index() {
    assert_proposes(
        nested(blocks(Nesting::List, rule())),
        json!([{"name": "a", "id": "1"}]),
        json!([{"name": "b"}, {"name": "a"}]),
        json!([{"name": "b", "id": "1"}, {"name": "a"}]),
    );
}

#[test]
fn maps_pair_by_key() {
    assert_proposes(
        nested(attributes(Nesting::Map, rule())),
        json!({"x": {"id": "1"}, "y": {"id": "2"}}),
        json!({"y": {}, "z": {}}),
        json!({"y": {"id": "2"}, "z": {}}),
    );
}

#[test]
fn sets_pair_by_what_is_configured() {
    assert_proposes(
        nested(blocks(Nesting::Set, rule())),
        json!([{"name": "a", "id": "1"}, {"name": "b", "id": "2"}]),
        json!([{"name": "c"}, {"name": "b"}]),
        json!([{"name": "c"}, {"name": "b", "id": "2"}]),
    );
}

#[test]
fn set_elements_pair_through_inner_lists_but_not_inner_sets() {
    let field = |inner| nested(blocks(Nesting::Set, block([("rules", nested(blocks(inner, rule())))])));
    let prior = || json!([{"rules": [{"name": "a", "id": "1"}]}]);
    let config = || json!([{"rules": [{"name": "a"}]}]);
    assert_proposes(field(Nesting::List), prior(), config(), prior());
    assert_proposes(field(Nesting::Set), prior(), config(), config());
}

#[test]
fn a_computed_nested_attribute_goes_if_it_was_configured() {
    let field = || computed(nested(attributes(Nesting::List, rule())));
    let configured = || json!([{"name": "a", "id": "1"}]);
    assert_proposes(field(), configured(), json!(null), json!(null));
    assert_proposes(field(), json!([{"id": "1"}]), json!(null), json!([{"id": "1"}]));
    assert_proposes(Field { optional: false, ..field() }, configured(), json!(null), configured());
}
