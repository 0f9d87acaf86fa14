//! Who takes part, and how each is started.

use std::{ops::Deref, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use marline_testkit::{Process, Scratch};

use crate::{Setup, lab::start_operator, plane::Plane};

/// An operator's process, which ends when this is dropped.
pub type Running = Box<dyn Deref<Target = Process>>;

pub struct Contender {
    pub name: String,
    pub side: Side,
    /// None stands for Marline.
    program: Option<Program>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Marline,
    /// A bare client that does what the work needs at the least.
    Floor,
    /// A peer as it comes.
    Defaults,
    /// A peer with its limits lifted, and told to refresh at the moment of a change if it does not watch.
    Best,
}

/// An operator that `--peer` can name.
pub struct Peer {
    pub name: &'static str,
    pub has_crds: bool,
    /// The flags that keep it from listening on any port.
    pub closed: &'static [&'static str],
    /// The flags that it gets at its best.
    pub lifted: &'static [&'static str],
    /// Whether its limits are in its code, so that its best takes another build.
    pub has_fixed_limits: bool,
}

struct Program {
    path: PathBuf,
    arguments: Vec<&'static str>,
    crds: Option<PathBuf>,
}

struct Spawned {
    process: Process,
    _folder: Scratch,
}

impl Peer {
    /// It at its defaults and at its best, as far as `setup` has programs for them.
    pub fn contenders(&self, setup: &Setup) -> Result<Vec<Contender>> {
        let name = self.name;
        let best =
            if self.has_fixed_limits { setup.peer(&format!("{name}-lifted")) } else { setup.peer(name) };
        let mut contenders = Vec::new();
        for (side, path, flags) in
            [(Side::Defaults, setup.peer(name), &[][..]), (Side::Best, best, self.lifted)]
        {
            let Some(path) = path else { continue };
            let crds = || {
                setup.peer(&format!("{name}-crds")).with_context(|| format!("give --peer {name}-crds=PATH"))
            };
            let crds = self.has_crds.then(crds).transpose()?.map(PathBuf::from);
            let program = Program { path: path.into(), arguments: [self.closed, flags].concat(), crds };
            contenders.push(Contender { program: Some(program), ..Contender::peer(name, side) });
        }
        Ok(contenders)
    }
}

impl Contender {
    pub fn marline() -> Self {
        Self { name: "Marline".into(), side: Side::Marline, program: None }
    }

    pub fn floor() -> Self {
        Self { name: "Floor".into(), side: Side::Floor, program: None }
    }

    /// A peer that its scenario runs by itself.
    pub fn peer(name: &str, side: Side) -> Self {
        let name = if side == Side::Best { format!("{name} at its best") } else { name.into() };
        Self { name, side, program: None }
    }

    /// Installs its CRDs. Marline does so when it starts.
    pub async fn install(&self, plane: &Plane) -> Result<()> {
        match &self.program {
            Some(Program { crds: Some(crds), .. }) => plane.install(crds).await,
            Some(_) => Ok(()),
            None => start_operator(plane).await.map(drop),
        }
    }

    /// A peer may not be at work yet when this returns.
    pub async fn start(&self, plane: &Plane) -> Result<Running> {
        let Some(program) = &self.program else { return Ok(Box::new(start_operator(plane).await?)) };
        let (mut command, folder) = (Command::new(&program.path), Scratch::new()?);
        command
            .args(&program.arguments)
            .current_dir(&*folder)
            .env_clear()
            .env("KUBECONFIG", &plane.kubeconfig);
        Ok(Box::new(Spawned { process: Process::spawn(command, &folder.join("log"))?, _folder: folder }))
    }
}

impl Deref for Spawned {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
