//! Which programs the lab holds, at which versions, and who needs them.

use Task::{Bench, Demo, Test};

/// Something that runs against the lab.
#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Demo,
    Test,
    Bench,
}

impl Task {
    /// Every task.
    pub const ALL: &[Task] = &[Demo, Test, Bench];
}

/// One conda-forge package at an exact version.
pub struct Pin {
    /// The folder under `.lab` that it is installed into.
    pub prefix: &'static str,
    /// The package and its version, as a conda match spec.
    pub spec: &'static str,
    /// The tasks that cannot run without it.
    pub tasks: &'static [Task],
}

/// PostgreSQL has a prefix to itself, because the test kit may have to copy it for another user.
pub const PINS: &[Pin] = &[
    Pin { prefix: "postgres", spec: "postgresql ==18.6", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "etcd ==3.4.16", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "kubernetes-client ==1.34.3", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "kubernetes-server ==1.34.3", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "opentofu ==1.11.5", tasks: &[Bench] },
    Pin { prefix: "tools", spec: "terraform-provider-helm ==3.1.2", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-postgresql ==1.26.0", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "terraform-provider-random ==3.9.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-tls ==4.3.0", tasks: &[Test] },
];
