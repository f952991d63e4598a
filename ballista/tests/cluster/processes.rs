//! A cluster of child processes, which end with the test however it ends.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use tempfile::TempDir;
use vaterite_ballista::{Cluster, JobId};
use vaterite_datafusion::Options;

const PATIENCE: Duration = Duration::from_secs(60);
pub const PARTITIONS: usize = 4;

pub fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_vaterite-ballista"))
}

struct Server(Child);

impl Server {
    /// Also gives the line that it prints when it is ready.
    fn start(command: &mut Command) -> (Self, String) {
        let mut server = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let (output, (sender, first)) = (server.0.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || sender.send(BufReader::new(output).lines().next()));
        let line = first.recv_timeout(PATIENCE).expect("it starts in time").expect("it starts").unwrap();
        (server, line)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Processes {
    pub url: String,
    executors: Vec<(Server, TempDir)>,
    _scheduler: Server,
}

impl Processes {
    pub fn start(executors: usize) -> Self {
        let (scheduler, line) = Server::start(command().args(["scheduler", "--port", "0"]));
        let url = line.strip_prefix("listening at ").unwrap().to_owned();
        assert!(url.starts_with("df://127.0.0.1:"), "{url}");
        let executor = |_| {
            let folder = TempDir::new().unwrap();
            let arguments = ["executor", "--scheduler", &url, "--cores", "2", "--work-dir"];
            let (server, line) = Server::start(command().args(arguments).arg(folder.path()));
            assert_eq!(line, format!("registered with {url}"));
            (server, folder)
        };
        Self { executors: (0..executors).map(executor).collect(), url, _scheduler: scheduler }
    }

    pub async fn connect(&self) -> Cluster {
        let mut options = Options::default();
        options.session = options.session.with_target_partitions(PARTITIONS);
        Cluster::connect(self.url.parse().unwrap(), options).await.unwrap()
    }

    /// How many executors ran a task of `job`. Each task writes its result below a folder named after the job.
    pub fn executors_of(&self, job: &JobId) -> usize {
        let worked = |folder: &TempDir| {
            folder.path().read_dir().unwrap().any(|own| own.unwrap().path().join(job.to_string()).is_dir())
        };
        self.executors.iter().filter(|(_, folder)| worked(folder)).count()
    }
}
