//! An executor that knows the functions of Vaterite's plans.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion::prelude::SessionConfig;
use tempfile::TempDir;

use super::{advertised_host, host_of, listen};
use crate::probe::probe;
use crate::{Error, Result, SchedulerUrl, session};

/// Ballista tells of its registration only through a flag.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Where an [`Executor`] listens, and what it may use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExecutorOptions {
    /// Loopback by default.
    pub ip: IpAddr,
    /// The host by which the scheduler, other executors and clients reach it, if not `ip`.
    pub advertise: Option<String>,
    /// The port that serves rows. The default, 0, is any free one.
    pub data_port: u16,
    /// The port that takes tasks. The default, 0, is any free one.
    pub task_port: u16,
    /// How many partitions it works on at once, if not as many as there are cores.
    pub cores: Option<NonZeroUsize>,
    /// Shuffle files go into a new folder within this one, which is the system's temporary folder by default.
    pub work_folder: PathBuf,
}

impl Default for ExecutorOptions {
    fn default() -> Self {
        let ip = Ipv4Addr::LOCALHOST.into();
        let work_folder = std::env::temp_dir();
        Self { ip, advertise: None, data_port: 0, task_port: 0, cores: None, work_folder }
    }
}

/// Ballista's executor. It keeps state in statics and handles signals, so a process can have only one.
pub struct Executor {
    config: Arc<ExecutorProcessConfig>,
    /// Removed when the executor ends.
    _work_folder: TempDir,
}

impl Executor {
    /// Checks that the scheduler answers, that the ports are free and that the folder can be written.
    pub async fn new(scheduler: &SchedulerUrl, options: ExecutorOptions) -> Result<Self> {
        let host = advertised_host((options.ip, options.data_port).into(), options.advertise)?;
        probe(scheduler).await?;
        // Ballista binds them again. It would end as if all were well if the first were taken.
        let (_data, data) = listen((options.ip, options.data_port).into()).await?;
        let (_tasks, tasks) = listen((options.ip, options.task_port).into()).await?;
        let folder = TempDir::with_prefix_in("vaterite-executor-", &options.work_folder);
        let folder = folder.map_err(|cause| Error::WorkFolder { path: options.work_folder, cause })?;
        let state = session::state(SessionConfig::new()).map_err(Error::server)?;
        let config = ExecutorProcessConfig {
            bind_host: host_of(data),
            external_host: Some(host),
            port: data.port(),
            grpc_port: tasks.port(),
            scheduler_host: scheduler.host.clone(),
            scheduler_port: scheduler.port,
            vcores: options.cores.map_or(0, NonZeroUsize::get),
            work_dir: Some(folder.path().to_string_lossy().into_owned()),
            override_function_registry: Some(Arc::new((&state).into())),
            ..ExecutorProcessConfig::default()
        };
        Ok(Self { config: Arc::new(config), _work_folder: folder })
    }

    /// Works until the process is interrupted or terminated, and calls `registered` once the scheduler knows of it.
    pub async fn serve(self, registered: impl FnOnce()) -> Result<()> {
        let announce = async {
            while !self.config.health.is_ready() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            registered();
            std::future::pending().await
        };
        tokio::select! {
            outcome = start_executor_process(self.config.clone()) => outcome.map_err(Error::server),
            never = announce => never,
        }
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").field("id", &self.config.executor_id).finish_non_exhaustive()
    }
}
