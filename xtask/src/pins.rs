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

/// One package at an exact version.
pub struct Pin {
    /// The folder under `.lab` that it is installed into.
    pub prefix: &'static str,
    /// The package and its version, as its installer spells them.
    pub spec: &'static str,
    /// The tasks that cannot run without it.
    pub tasks: &'static [Task],
}

/// Packages from conda-forge.
///
/// PostgreSQL has a prefix to itself, because the test kit may have to copy it for another user. A prefix
/// holds one version of a package, so `older` has those that upgrades start from.
pub const CONDA: &[Pin] = &[
    Pin { prefix: "java", spec: "maven ==3.9.16", tasks: &[Test, Bench] },
    Pin { prefix: "java", spec: "openjdk ==21.0.10", tasks: &[Test, Bench] },
    Pin { prefix: "older", spec: "terraform-provider-aws ==6.18.0", tasks: &[Test] },
    Pin { prefix: "older", spec: "terraform-provider-random ==3.1.0", tasks: &[Test] },
    Pin { prefix: "postgres", spec: "postgresql ==18.6", tasks: Task::ALL },
    Pin { prefix: "python", spec: "pip ==26.2.1", tasks: &[Test] },
    Pin { prefix: "python", spec: "python ==3.13.16", tasks: &[Test] },
    Pin { prefix: "tools", spec: "etcd ==3.4.16", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "kubernetes-client ==1.34.3", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "kubernetes-helm ==4.2.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "kubernetes-server ==1.34.3", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "lua ==5.5.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "opentofu ==1.11.5", tasks: &[Test, Bench] },
    Pin { prefix: "tools", spec: "terraform-provider-aws ==6.46.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-azurerm ==4.74.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-helm ==3.1.2", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-keycloak ==5.7.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-kubernetes ==3.1.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-local ==2.9.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-postgresql ==1.26.0", tasks: Task::ALL },
    Pin { prefix: "tools", spec: "terraform-provider-random ==3.9.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-time ==0.14.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-tls ==4.3.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "terraform-provider-vault ==5.9.0", tasks: &[Test] },
    Pin { prefix: "tools", spec: "vault ==2.0.1", tasks: &[Test] },
];

/// Libraries from Maven Central, for a prefix that gets Java and Maven from [`CONDA`].
pub const MAVEN: &[Pin] = &[
    Pin { prefix: "java", spec: "org.apache.kafka:kafka_2.13:4.1.2", tasks: &[Test, Bench] },
    Pin { prefix: "java", spec: "org.slf4j:slf4j-simple:1.7.36", tasks: &[Test, Bench] },
];

/// Packages from PyPI, for a prefix that gets Python and pip from [`CONDA`].
///
/// Moto's own `server` extra would bring what every AWS service needs; Flask is enough to serve.
pub const PYPI: &[Pin] = &[
    Pin { prefix: "python", spec: "flask ==3.1.3", tasks: &[Test] },
    Pin { prefix: "python", spec: "flask-cors ==6.1.0", tasks: &[Test] },
    Pin { prefix: "python", spec: "moto[s3,ssm] ==5.2.7", tasks: &[Test] },
];
