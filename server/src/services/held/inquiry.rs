//! Looking at pending messages, beside the steps of their shelf.

use std::collections::BTreeSet;

use bytes::Bytes;
use corewood_wire::Offset;

use super::runs::{self, Place, entry_bytes};
use super::shelf::{Outlet, Shelf};
use crate::services::sides::{Outcome, SideLog};

/// What one listing goes through, and what it gives, before it leaves the rest to the next.
const SEARCH_BYTES_MAX: usize = 16 << 20;
const LISTING_BYTES_MAX: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Inquiry {
    pub wants_halves: bool,
    pub after: Option<Place>,
    pub limit: usize,
    /// Unless this is empty, only these are wanted.
    pub ids: BTreeSet<Offset>,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// In the whole partition.
    pub pending: u64,
    /// Each is a [`Message`](super::Message).
    pub messages: Vec<(Place, Bytes)>,
    /// Where to go on, unless this is all.
    pub resume: Option<Place>,
}

/// Places that had a pending message, when the shelf had had so many rewinds.
#[derive(Debug)]
pub(super) struct Found {
    pub places: Vec<Place>,
    pub rewinds: usize,
}

impl<L: SideLog + Outlet> Shelf<L> {
    pub(super) async fn list(&self, inquiry: &Inquiry) -> Outcome<Listing> {
        let mut listing = Listing {
            pending: self.inventory.borrow().pending,
            ..Listing::default()
        };
        let mut passed = inquiry
            .after
            .unwrap_or_default()
            .max(self.inventory.borrow().release.to);
        let (mut readers, mut searched, mut listed) = (self.readers(passed), 0, 0);
        let until = if inquiry.wants_halves {
            Place::LAST
        } else {
            Place::BEFORE_HALVES
        };
        while let Some(met) = runs::next(&mut readers, until, &self.notebook).await? {
            if listing.messages.len() >= inquiry.limit
                || listed >= LISTING_BYTES_MAX
                || searched >= SEARCH_BYTES_MAX
            {
                listing.resume = Some(passed);
                break;
            }
            (passed, searched) = (met.place, searched + entry_bytes(&met.message));
            if let Some((place, message)) = met.pending()
                && (inquiry.ids.is_empty() || inquiry.ids.contains(&place.id))
            {
                listed += message.len();
                listing.messages.push((place, message));
            }
        }
        Ok(listing)
    }

    /// Those of `places` that have a pending message.
    pub(super) async fn find(&self, places: BTreeSet<Place>) -> Outcome<Found> {
        let rewinds = self.rewinds.borrow().len();
        let passed = self.inventory.borrow().release.to;
        let (mut readers, mut found) = (self.readers(passed), Vec::new());
        for place in places.into_iter().filter(|it| !it.is_half()) {
            readers
                .iter_mut()
                .for_each(|it| it.pass(place.just_before()));
            let met = runs::next(&mut readers, place, &self.notebook).await?;
            found.extend(met.and_then(|it| Some(it.pending()?.0)));
        }
        Ok(Found {
            places: found,
            rewinds,
        })
    }
}
