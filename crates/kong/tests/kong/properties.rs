use marline_api::Json;
use marline_kong::{KongKind, Object};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};

use crate::{from, patched, secrets};

fn tree(names: &'static str) -> impl Strategy<Value = Json> {
    let leaf =
        prop_oneof![Just(Json::Null), any::<i32>().prop_map(Json::from), "[ -~é]{0,4}".prop_map(Json::from)];
    let node = leaf.prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Json::from),
            btree_map(names, inner, 0..3).prop_map(Json::from_iter)
        ]
    });
    btree_map(names, node, 0..4).prop_map(Json::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn json_and_the_same_text_read_as_yaml_agree(config in tree("[a-c]")) {
        prop_assert_eq!(from(config.to_string()).0, Some(config.clone()));
        prop_assert_eq!(from(format!("# a comment makes it YAML\n{config}")).0, Some(config));
    }

    #[test]
    fn no_problem_quotes_the_value(parts in vec(select(&["hunter2", ": ", "\n", "- ", "[", "{", "\"", "&", "*", "!", "%", "|"][..]), 0..9)) {
        let value = parts.concat();
        let problems = [from(&value).1, patched(&Json::Null, "/p", &value).1].concat();
        prop_assert!(!problems.concat().contains("hunter2"));
    }

    #[test]
    fn a_patch_lands_at_its_path_or_is_reported(config in tree("[a-c]"), path in "(/[ab012]){1,4}") {
        match patched(&config, &path, "\"added\"") {
            (Some(result), problems) => {
                prop_assert!(problems.is_empty() && result.pointer(&path).is_some_and(|found| found == "added"));
                prop_assert_eq!(&result["c"], &config["c"]);
            }
            (None, problems) => prop_assert_eq!(problems.len(), 1),
        }
    }

    #[test]
    fn an_object_of_any_shape_names_only_whole_targets(
        kind in select(&KongKind::ALL[..]),
        object in tree("config|configFrom|configPatches|valueFrom|secretKeyRef|name|key|path|credentials"),
    ) {
        let object = Object::parse(kind, "shop", &object);
        prop_assert!(object.references().iter().all(|reference| !reference.targets[0].name.is_empty()));
        prop_assert!(object.problems(&secrets(None, &[])).iter().all(|problem| problem.field.is_some()));
    }
}
