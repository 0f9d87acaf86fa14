use std::collections::BTreeMap;

use marline_cty::{Block, Field, Nested, Nesting, Shape, Type, Value};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

use crate::{nested, optional};

const NAME: &str = "[a-d]";

fn types() -> impl Strategy<Value = Type> {
    select(vec![Type::String, Type::Number, Type::Bool, Type::Dynamic]).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|ty| Type::List(ty.into())),
            inner.clone().prop_map(|ty| Type::Set(ty.into())),
            inner.clone().prop_map(|ty| Type::Map(ty.into())),
            vec(inner.clone(), 0..3).prop_map(Type::Tuple),
            btree_map(NAME, inner, 0..3).prop_map(Type::Object),
        ]
    })
}

fn object(parts: impl Iterator<Item = (String, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let parts: Vec<_> = parts.map(|(name, value)| (Just(name), value)).collect();
    parts.prop_map(|parts| Value::Map(BTreeMap::from_iter(parts))).boxed()
}

fn values(ty: &Type) -> BoxedStrategy<Value> {
    let present = match ty {
        Type::String => ".{0,4}".prop_map(Value::String).boxed(),
        Type::Number => {
            "-?[0-9]{1,25}(\\.[0-9]{1,25})?".prop_map(|n| Value::Number(n.parse().unwrap())).boxed()
        }
        Type::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        Type::List(element) | Type::Set(element) => vec(values(element), 0..3).prop_map(Value::List).boxed(),
        Type::Map(element) => btree_map(".{0,2}", values(element), 0..3).prop_map(Value::Map).boxed(),
        Type::Tuple(types) => types.iter().map(values).collect::<Vec<_>>().prop_map(Value::List).boxed(),
        Type::Object(types) => object(types.iter().map(|(name, ty)| (name.clone(), values(ty)))),
        Type::Dynamic => {
            let own = Type::Set(Type::Bool.into());
            values(&own).prop_map(move |value| Value::Dynamic(own.clone(), value.into())).boxed()
        }
    };
    prop_oneof![1 => Just(Value::Null), 4 => present].boxed()
}

fn typed_values() -> impl Strategy<Value = (Type, Value)> {
    types().prop_flat_map(|ty| (Just(ty.clone()), values(&ty)))
}

fn schemas() -> impl Strategy<Value = Block> {
    fn block(fields: impl Strategy<Value = Field>) -> impl Strategy<Value = Block> {
        btree_map(NAME, fields, 1..4).prop_map(|fields| Block { fields, ..Block::default() })
    }
    let plain = (types(), any::<bool>()).prop_map(|(ty, computed)| Field { computed, ..optional(ty) });
    block(plain.prop_recursive(2, 8, 3, |inner| {
        let nesting = select(vec![Nesting::Single, Nesting::List, Nesting::Set, Nesting::Map]);
        (block(inner), nesting, any::<bool>()).prop_map(|(block, nesting, is_block)| {
            nested(Nested { block, nesting, min_items: 0, max_items: 0, is_block })
        })
    }))
}

fn objects(block: &Block) -> BoxedStrategy<Value> {
    object(block.fields.iter().map(|(name, field)| {
        let value = match &field.shape {
            Shape::Plain(ty) => values(ty),
            Shape::Nested(Nested { block, nesting, .. }) => match nesting {
                Nesting::Single | Nesting::Group => objects(block),
                Nesting::List | Nesting::Set => vec(objects(block), 0..3).prop_map(Value::List).boxed(),
                Nesting::Map => btree_map(NAME, objects(block), 0..3).prop_map(Value::Map).boxed(),
            },
        };
        (name.clone(), value)
    }))
}

/// A schema, and two configurations that conform to it.
fn configurations() -> impl Strategy<Value = (Block, Value, Value)> {
    schemas().prop_flat_map(|block| (objects(&block), objects(&block), Just(block))).prop_map(
        |(a, b, block)| {
            let [a, b] = [a, b].map(|value| block.conform(&value.to_plain_json()).unwrap());
            (block, a, b)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn types_and_values_survive_every_encoding((ty, value) in typed_values()) {
        prop_assert_eq!(&Type::from_json(ty.to_json().to_string().as_bytes())?, &ty);
        prop_assert_eq!(&ty.decode_msgpack(&ty.encode_msgpack(&value)?)?, &value);
        prop_assert_eq!(&ty.decode_state(ty.encode_state(&value)?.as_bytes())?, &value);
        prop_assert!(ty.equal(&value, &value));
    }

    #[test]
    fn noise_and_damage_are_refused_or_decode_to_the_type(
        (ty, value) in typed_values(),
        noise in vec(any::<u8>(), 1..24),
        place: Index,
    ) {
        let damaged = [ty.encode_msgpack(&value)?, ty.encode_state(&value)?.into()].map(|mut bytes| {
            *place.get_mut(&mut bytes) = noise[0];
            bytes
        });
        for bytes in damaged.iter().chain([&noise]) {
            for decoded in [ty.decode_msgpack(bytes), ty.decode_state(bytes)].iter().flatten() {
                prop_assert!(ty.encode_msgpack(decoded).is_ok());
            }
        }
    }

    #[test]
    fn a_proposal_is_a_valid_plan_and_its_own_result((block, prior, config) in configurations()) {
        let proposed = block.propose(&prior, &config);
        prop_assert_eq!(block.unasked(&prior, &config, &proposed), None);
        prop_assert_eq!(block.ty().unplanned(&proposed, &proposed), None);
    }

    #[test]
    fn conforming_twice_changes_nothing((block, config, _) in configurations()) {
        prop_assert_eq!(block.conform(&config.to_plain_json())?, config);
    }

    #[test]
    fn a_create_proposes_the_configuration_and_a_destroy_nothing((block, config, _) in configurations()) {
        prop_assert_eq!(&block.propose(&Value::Null, &config), &config);
        prop_assert_eq!(block.propose(&config, &Value::Null), Value::Null);
    }

    #[test]
    fn a_state_that_matches_the_configuration_stays((block, config, _) in configurations()) {
        prop_assert_eq!(block.changed(&config, &block.propose(&config, &config)), Vec::<String>::new());
    }

    #[test]
    fn a_proposal_fits_the_type_and_keeps_what_is_configured((block, prior, config) in configurations()) {
        let proposed = block.propose(&prior, &config);
        block.ty().encode_msgpack(&proposed)?;
        for name in block.changed(&config, &proposed) {
            let field = &block.fields[&name];
            let left_open = field.computed && config.attribute(&name).is_null();
            prop_assert!(left_open || matches!(field.shape, Shape::Nested(_)));
        }
    }
}
