//! `cwctl cluster`.

mod local;
mod promote;
mod status;

use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use corewood_tools::Client;
use corewood_wire::kafka::administer_cluster::{AdministerClusterRequest, action};
use tokio::time::sleep;

use self::status::Status;
use crate::cli::name;
use crate::context::Context;
use crate::error::Error;
use crate::report::{count, note};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show the nodes, and the partitions that are not settled
    Status,

    /// Exit with 1, and say why, unless every node is up and every replica in sync
    Health {
        /// Keep looking for as long as --retry-for, as between the steps of a rolling restart
        #[arg(long)]
        wait: bool,
    },

    /// Let a new node join, or let one that is draining take replicas again
    Add {
        /// Its --node-id and --cluster-listen
        #[arg(value_name = "ID@HOST:PORT", value_parser = peer)]
        node: (i32, String),
    },

    /// Move all of a node's replicas to other nodes
    Drain {
        #[arg(value_parser = value_parser!(i32).range(0..))]
        node: i32,
        #[command(flatten)]
        patience: Patience,
    },

    /// Take a node that has no replicas out of the cluster for good
    Remove {
        #[arg(value_parser = value_parser!(i32).range(0..))]
        node: i32,
    },

    /// Even out replicas and leaders over the nodes and racks
    Rebalance {
        /// Only this topic
        #[arg(long, value_parser = name)]
        topic: Option<String>,
        /// Also change the number of replicas to this
        #[arg(long, value_name = "COUNT", value_parser = value_parser!(i16).range(1..))]
        replicas: Option<i16>,
        #[command(flatten)]
        patience: Patience,
    },

    /// Give a partition without a leader one that was not in sync. This can lose records
    Elect {
        #[arg(value_parser = name)]
        topic: String,
        #[arg(value_parser = value_parser!(i32).range(0..))]
        partition: i32,
        /// The replica to elect. By default, the first that is up and has data
        #[arg(long, value_name = "ID", value_parser = value_parser!(i32).range(0..))]
        node: Option<i32>,
        /// Accept that the records which that replica lacks are lost for good
        #[arg(long, required = true)]
        accept_loss: bool,
    },

    /// Have a stopped node go on without the others, when a majority of them is lost
    Promote(promote::Arguments),

    /// Run a cluster on this machine, to try it, until Ctrl-C
    Local(local::Arguments),
}

#[derive(Debug, Args)]
pub struct Patience {
    /// Return once the moves have begun. They go on either way
    #[arg(long)]
    no_wait: bool,
}

pub async fn run(context: &Context, command: Command) -> Result<(), Error> {
    let request = |action, node_id| AdministerClusterRequest {
        action,
        node_id,
        ..Default::default()
    };
    let (request, patience) = match command {
        Command::Promote(arguments) => return promote::run(context, &arguments),
        Command::Local(arguments) => return local::run(context, arguments).await,
        Command::Health { wait } => return health(context, wait).await,
        Command::Status => (request(action::DESCRIBE, -1), None),
        Command::Add { node } => {
            let mut request = request(action::ADD, node.0);
            request.address = node.1.into();
            (request, None)
        }
        Command::Drain { node, patience } => (request(action::DRAIN, node), Some(patience)),
        Command::Remove { node } => (request(action::REMOVE, node), None),
        Command::Rebalance {
            topic,
            replicas,
            patience,
        } => {
            let mut request = request(action::REBALANCE, -1);
            (request.topic, request.replicas) = (topic.map(Into::into), replicas.unwrap_or(-1));
            (request, Some(patience))
        }
        Command::Elect {
            topic,
            partition,
            node,
            ..
        } => {
            let mut request = request(action::ELECT_UNCLEANLY, node.unwrap_or(-1));
            (request.topic, request.partition) = (Some(topic.into()), partition);
            (request, None)
        }
    };
    let mut client = context.connect().await?;
    let mut status = Status::from(client.administer_cluster(&request).await?);
    if patience.is_some_and(|it| !it.no_wait) {
        let mut told = 0;
        while let left @ 1.. = status.moves_left() {
            if std::mem::replace(&mut told, left) != left {
                note(format!("{} to move", count(left, "replica")));
            }
            sleep(LOOK_INTERVAL).await;
            status = client.persist(look).await?;
        }
    }
    context.show(&status)
}

async fn look(client: &mut Client) -> Result<Status, corewood_tools::Error> {
    let describe = AdministerClusterRequest::default();
    Ok(client.administer_cluster(&describe).await?.into())
}

async fn health(context: &Context, waits: bool) -> Result<(), Error> {
    // No waiting mends a file that cannot be used.
    context.options()?;
    let deadline = tokio::time::Instant::now() + context.retry_for;
    loop {
        let health = async { Ok::<_, Error>(look(&mut context.connect().await?).await?.health()) };
        let health = health.await;
        let is_healthy = health.as_ref().is_ok_and(|health| health.healthy);
        let is_denied = matches!(&health, Err(Error::Client(error)) if error.is_denial());
        if is_healthy || is_denied || !waits || tokio::time::Instant::now() >= deadline {
            context.show(&health?)?;
            return is_healthy.then_some(()).ok_or(Error::Unhealthy);
        }
        sleep(LOOK_INTERVAL).await;
    }
}

fn peer(text: &str) -> Result<(i32, String), &'static str> {
    const FORM: &str = "expected ID@HOST:PORT, such as 4@10.0.0.4:9093";
    let (id, address) = text.split_once('@').ok_or(FORM)?;
    let id = id.parse().ok().filter(|&id| id >= 0).ok_or(FORM)?;
    Ok((id, name(address).or(Err(FORM))?))
}
