//! Reading frames that do not begin with their length.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::AsyncReadExt;

use super::budget::class_of;
use super::inbound::READ_AHEAD_BYTES;
use super::pace::Pace;
use super::{Hangup, Inbound, Lease};

/// A frame whose end has not come gets a lease for this much, and after that for the largest.
const MIDDLING_BYTES: usize = 512 << 10;

/// What can be told of a frame from its first bytes.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Measure {
    /// So many bytes are no part of it.
    Skip(usize),
    Size(usize),
    Unknown,
}

/// Waits for `new`, but not for long while others wait for `old`.
async fn exchange(old: Option<Lease>, new: impl Future<Output = Lease>) -> Result<Lease, Hangup> {
    let (mut new, mut pace) = (pin!(new), Pace::default());
    let Some(old) = old else {
        return Ok(new.await);
    };
    loop {
        match pace.wait(&mut new).await {
            Some(lease) => return Ok(lease),
            None => pace.judge(Duration::MAX, old.is_wanted())?,
        }
    }
}

impl Inbound {
    /// The next frame. `measure` is given more and more of it. If this is cancelled, the connection has to end.
    pub(crate) async fn next_measured<E: From<Hangup>>(
        &mut self,
        mut measure: impl FnMut(&[u8]) -> Result<Measure, E>,
    ) -> Result<(Bytes, Lease), E> {
        let (limit, mut pace) = (self.framing.bytes_max, Pace::default());
        let (mut held, mut size): (Option<(usize, Lease)>, _) = (None, None);
        loop {
            match size.map_or_else(|| measure(&self.ahead), |it| Ok(Measure::Size(it)))? {
                Measure::Skip(count) => {
                    self.ahead.advance(count);
                    continue;
                }
                Measure::Size(known) => size = Some(known),
                Measure::Unknown => {}
            }
            let least = size.unwrap_or(self.ahead.len() + 1);
            if least > limit {
                return Err(Hangup::Oversized {
                    size: least.try_into().unwrap_or(u32::MAX),
                    limit,
                }
                .into());
            } else if size.is_none() && least <= READ_AHEAD_BYTES {
                self.read_ahead().await?;
                continue;
            }
            if held.as_ref().is_none_or(|it| it.0 < least) {
                let room = size.unwrap_or(if least <= MIDDLING_BYTES {
                    MIDDLING_BYTES.min(limit)
                } else {
                    limit
                });
                let cost = |room| (self.framing.cost)(room, &[]);
                // Its bytes count while it waits, but it must not wait for memory of a kind that it holds.
                let old = held
                    .take()
                    .filter(|it| class_of(cost(it.0)) < class_of(cost(room)));
                let wanted = self.budget.reserve_request(cost(room));
                held = Some((room, exchange(old.map(|it| it.1), wanted).await?));
                self.ahead.reserve(room.saturating_sub(self.ahead.len()));
            }
            if self.ahead.len() >= least {
                let frame = self.ahead.split_to(least).freeze();
                if self.ahead.is_empty() || least > READ_AHEAD_BYTES {
                    self.ahead = BytesMut::from(&self.ahead[..]);
                    self.ahead_lease = Some(self.budget.charge_ahead(self.ahead.len()));
                }
                return Ok((frame, held.expect("it was just made").1));
            }
            let (room, lease) = held.as_ref().expect("it was just made");
            pace.judge(self.timeouts.stall, lease.is_wanted())?;
            // Without a size, it reads no further past the end than it would read ahead.
            let wanted = (room - self.ahead.len()).min(size.unwrap_or(READ_AHEAD_BYTES));
            match pace
                .wait(self.socket.read_buf(&mut (&mut self.ahead).limit(wanted)))
                .await
                .transpose()
                .map_err(Hangup::from)?
            {
                Some(0) => return Err(Hangup::Closed.into()),
                moved => pace.moved(moved.unwrap_or(0)),
            }
        }
    }
}
