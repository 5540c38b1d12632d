//! The function registry: finds descriptors by name or by intrinsic.

use bellows_plan::{Expr, ExprKind, PlanError, unsupported};

use crate::descriptor::{Descriptor, Intrinsic};
use crate::function::{Function, Signature};
use crate::kernels::FAMILIES;

fn descriptors() -> impl Iterator<Item = &'static Descriptor> {
    FAMILIES.iter().copied().flatten()
}

/// Binds a call. A name can have several descriptors, and the first whose binder accepts the
/// signature is used.
pub fn bind(name: &str, signature: &Signature) -> Result<(Function, Option<Intrinsic>), PlanError> {
    let mut named = descriptors().filter(|descriptor| descriptor.name == name).peekable();
    if named.peek().is_none() {
        return Err(unsupported!("no native function for {name}"));
    }
    let bound =
        named.find_map(|descriptor| Some(((descriptor.bind)(signature)?, descriptor.intrinsic)));
    bound.ok_or_else(|| {
        let args: Vec<String> = signature.args.iter().map(ToString::to_string).collect();
        unsupported!("no native kernel for {name}({}) as {}", args.join(", "), signature.result)
    })
}

impl Intrinsic {
    /// The intrinsic that an expression of a plan calls, if it calls one.
    pub fn called_by(expr: &Expr) -> Option<Self> {
        let ExprKind::Call(call) = &expr.kind else { return None };
        descriptors().find(|descriptor| descriptor.name == call.name)?.intrinsic
    }

    pub(crate) fn name(self) -> &'static str {
        let descriptor = descriptors().find(|descriptor| descriptor.intrinsic == Some(self));
        descriptor.expect("every intrinsic has a descriptor").name
    }
}
