//! Ends the loops of rules that run too long. The library counts nothing, so each loop is made to ask.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use kube_cel::cel::{
    IdedExpr, Value,
    common::ast::{CallExpr, EntryExpr, Expr, operators},
    context::VariableResolver,
};

/// The API server gives a rule this many units of cost, and a turn of a loop costs at least one.
pub const TURN_LIMIT: usize = 1_000_000;
/// For all the rules of one object, since a single turn can search or copy a whole list.
pub const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The variable that loops ask. No rule can spell it.
const MAY_GO_ON: &str = "@may_go_on";

/// What the rules of one object have used up.
pub struct Budget {
    turns: AtomicUsize,
    start: Instant,
    is_late: AtomicBool,
}

impl Budget {
    pub fn new() -> Self {
        Self { turns: AtomicUsize::new(0), start: Instant::now(), is_late: AtomicBool::new(false) }
    }

    pub fn begin_rule(&self) {
        self.turns.store(0, Relaxed);
    }

    pub fn is_out_of_turns(&self) -> bool {
        self.turns.load(Relaxed) > TURN_LIMIT
    }

    pub fn is_out_of_time(&self) -> bool {
        self.is_late.load(Relaxed)
    }

    /// Whether a loop has been cut short.
    pub fn is_spent(&self) -> bool {
        self.is_out_of_turns() || self.is_out_of_time()
    }
}

impl VariableResolver for Budget {
    fn resolve(&self, variable: &str) -> Option<Value> {
        (variable == MAY_GO_ON).then(|| {
            self.turns.fetch_add(1, Relaxed);
            self.is_late.store(self.start.elapsed() > TIME_LIMIT, Relaxed);
            Value::Bool(!self.is_spent())
        })
    }
}

/// Has each loop in `expression` ask the [`Budget`] before each turn.
pub fn meter(expression: &mut IdedExpr) {
    let id = expression.id;
    match &mut expression.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(meter),
        Expr::List(list) => list.elements.iter_mut().for_each(meter),
        Expr::Select(select) => meter(&mut select.operand),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    meter(&mut entry.key);
                    meter(&mut entry.value);
                }
            }
        }
        Expr::Comprehension(turns) => {
            meter(&mut turns.iter_range);
            meter(&mut turns.loop_step);
            let args = vec![IdedExpr { id, expr: Expr::Ident(MAY_GO_ON.into()) }, turns.loop_cond.clone()];
            turns.loop_cond.expr =
                Expr::Call(CallExpr { func_name: operators::LOGICAL_AND.into(), target: None, args });
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}
