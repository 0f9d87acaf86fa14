//! One mistake, and where it stands.

use std::fmt;

use marline_api::status::{Problem, Reason, shorten};
use marline_manifest::{Document, Fault, Mark, Place};
use marline_validate::{ProblemKind, Step};

/// One mistake. Nothing in it is a secret value.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Whether it fails the check.
    pub severity: Severity,
    /// What sort of mistake it is.
    pub code: Code,
    /// Where it stands.
    pub place: Place,
    /// The object that it is about, such as `Role 'shop/app'`; may be empty.
    pub object: String,
    /// The field of that object; may be empty.
    pub field: String,
    /// What is wrong.
    pub message: String,
    /// What was probably meant; may be empty.
    pub help: String,
}

/// Whether a finding fails the check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// The sort of a finding. Users match on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// The operator would give this reason in a condition.
    Reason(Reason),
    /// A file or document cannot be read.
    Unreadable,
    /// The schema has no such field.
    UnknownField,
    /// The API server would refuse the value.
    InvalidField,
    /// A key or an object is written twice.
    Duplicate,
    /// Something could not be checked.
    Unchecked,
    /// The operator would give this reason in a Warning event, and go on.
    Event(&'static str),
    /// A check of `marline crd lint`, by name.
    Lint(&'static str),
}

impl Finding {
    /// An error at `place`, about no object.
    pub fn error(code: Code, place: Place, message: impl ToString) -> Self {
        let (object, field, help) = Default::default();
        Self { severity: Severity::Error, code, place, object, field, message: message.to_string(), help }
    }

    /// An error at `field` of `document`.
    pub fn at(document: &Document, field: &str, mark: Mark, code: Code, message: impl ToString) -> Self {
        Self { field: document.spell(field), ..Self::error(code, document.place(field, mark), message) }
    }

    /// What the operator would say of `document`.
    pub fn of(document: &Document, problem: Problem, mark: Mark) -> Self {
        Self::at(
            document,
            &problem.field.unwrap_or_default(),
            mark,
            Code::Reason(problem.reason),
            shorten(&problem.cause),
        )
    }

    /// What the API server would say of `document`.
    pub(crate) fn of_schema(document: &Document, problem: marline_validate::Problem) -> Self {
        let mut field = String::new();
        for step in &problem.path.0 {
            field += &match step {
                Step::Index(n) => format!("[{n}]"),
                Step::Key(key) if key.contains(['.', '[', ']']) => format!("[{key}]"),
                Step::Key(key) if field.is_empty() => key.clone(),
                Step::Key(key) => format!(".{key}"),
            };
        }
        let finding = |mark, code| Self::at(document, &field, mark, code, &problem.message);
        match problem.kind {
            ProblemKind::Unknown { .. } => finding(Mark::Key, Code::UnknownField),
            ProblemKind::Skipped => finding(Mark::Key, Code::Unchecked).lenient(),
            _ => finding(Mark::Value, Code::InvalidField),
        }
    }

    /// The same as a warning.
    pub fn lenient(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// The same about `object`.
    pub fn about(self, object: impl ToString) -> Self {
        Self { object: object.to_string(), ..self }
    }

    /// The same with a suggestion, if there is one.
    pub(crate) fn meaning(self, meant: Option<impl fmt::Display>) -> Self {
        Self { help: meant.map(|meant| format!("did you mean {meant}?")).unwrap_or_default(), ..self }
    }

    /// Whether it fails the check.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl From<Fault> for Finding {
    fn from(fault: Fault) -> Self {
        Self::error(Code::Unreadable, fault.place, fault.cause)
    }
}

/// The object, the field and the message.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut context = [&self.object, &self.field].into_iter().filter(|part| !part.is_empty());
        context.try_for_each(|part| write!(f, "{part}: "))?;
        f.write_str(&self.message)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Reason(reason) => write!(f, "{reason}"),
            Self::Event(name) | Self::Lint(name) => f.write_str(name),
            own => write!(f, "{own:?}"),
        }
    }
}
