//! What a compiled template names, whichever branches it will take.

use std::collections::BTreeSet;

use minijinja::{
    Environment, Template, Value,
    machinery::{Instruction, Instructions, get_compiled_template},
};

/// The variables that the engine sets by itself.
const IMPLICIT: [&str; 4] = ["loop", "caller", "varargs", "kwargs"];

/// The first name that can mean nothing, with its offset in the template.
pub fn check<'a>(
    template: &Template<'a, 'a>,
    environment: &Environment,
    is_source: impl Fn(&str) -> bool,
) -> Result<(), (Option<usize>, String)> {
    let code = &get_compiled_template(template).instructions;
    // Asking whether a name is defined shows that its author knows it may not be.
    let introduced = steps(code).filter_map(|(index, step)| match (step, code.get(index + 1)) {
        (Instruction::StoreLocal(name), _)
        | (Instruction::Lookup(name), Some(Instruction::PerformTest("defined" | "undefined", ..))) => {
            Some(*name)
        }
        _ => None,
    });
    let globals = environment.globals().map(|(name, _)| name);
    let known: BTreeSet<&str> = introduced.chain(globals).chain(IMPLICIT).collect();
    let is_known = |name: &str| known.contains(name) || is_source(name);
    let mut state = environment.empty_state();
    let mut exists =
        |sort, name: &str| state.perform_test(sort, &[Value::from(name)]).is_ok_and(|exists| exists);

    for (index, step) in steps(code) {
        let (blamed, cause) = match (step, code.get(index + 1)) {
            (Instruction::ApplyFilter(name, ..), _) if !exists("filter", name) => {
                (index, format!("there is no filter '{name}'"))
            }
            (Instruction::PerformTest(name, ..), _) if !exists("test", name) => {
                (index, format!("there is no test '{name}'"))
            }
            (Instruction::CallFunction(name, _), _) if !is_known(name) => {
                (index, format!("there is no function '{name}'"))
            }
            (Instruction::Lookup(name), Some(Instruction::GetAttr(_) | Instruction::Emit))
                if !is_known(name) =>
            {
                (index + 1, format!("'{name}' is undefined: it is neither in spec.sources nor set"))
            }
            _ => continue,
        };
        return Err((code.get_span(blamed).map(|span| span.start_offset as usize), cause));
    }
    Ok(())
}

/// The attributes and strings that it spells out.
pub fn literals<'a>(template: &'a Template<'a, 'a>) -> BTreeSet<&'a str> {
    let literals = steps(&get_compiled_template(template).instructions).filter_map(|(_, step)| match step {
        Instruction::GetAttr(name) => Some(*name),
        Instruction::LoadConst(value) => value.as_str(),
        _ => None,
    });
    literals.collect()
}

fn steps<'a>(code: &'a Instructions<'a>) -> impl Iterator<Item = (u32, &'a Instruction<'a>)> {
    (0..).map_while(|index| Some((index, code.get(index)?)))
}
