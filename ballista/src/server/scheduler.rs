//! A scheduler without DataFusion's relational rules.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;

use super::{advertised_host, listen};
use crate::address::DEFAULT_PORT;
use crate::chunks::ChunkCodec;
use crate::{Error, Result, SchedulerUrl, session};

/// Where a [`Scheduler`] listens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SchedulerOptions {
    /// Port 50050 on loopback by default. Port 0 is any free one.
    pub address: SocketAddr,
    /// The host by which executors reach it, if not that of `address`.
    pub advertise: Option<String>,
}

impl Default for SchedulerOptions {
    fn default() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(), advertise: None }
    }
}

/// Ballista's scheduler, which here keeps the order of joins that it is sent. It authenticates no one.
pub struct Scheduler {
    url: SchedulerUrl,
    listener: TcpListener,
    server: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
}

impl Scheduler {
    /// Takes the address. Nothing is answered before [`serve`](Self::serve).
    pub async fn bind(options: SchedulerOptions) -> Result<Self> {
        let host = advertised_host(options.address, options.advertise)?;
        let (listener, address) = listen(options.address).await?;
        let config = SchedulerConfig {
            external_host: host.clone(),
            bind_host: address.ip().to_string(),
            bind_port: address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            override_session_builder: Some(Arc::new(session::state)),
            override_logical_codec: Some(Arc::new(ChunkCodec)),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(Error::server)?;
        let server = create_scheduler(cluster, Arc::new(config)).await.map_err(Error::server)?;
        Ok(Self { url: SchedulerUrl { host, port: address.port() }, listener, server })
    }

    /// What clients and executors are to be given.
    pub fn url(&self) -> &SchedulerUrl {
        &self.url
    }

    /// Serves until the future is dropped.
    pub async fn serve(self) -> Result<()> {
        start_grpc_service_with_listener(self.listener, self.server).await.map_err(Error::server)
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").field("url", &self.url).finish_non_exhaustive()
    }
}
