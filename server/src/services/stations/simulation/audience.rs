//! The model of a station's lines and consumers: who may have which message, and who is due one.

use std::collections::BTreeMap;

use corewood_wire::Timestamp;

use super::known::Known;
use super::model::Model;
use crate::services::stations::orders::{ConsumerId, Delivery, LineId, Terms, weight};

#[derive(Debug)]
pub(super) struct Member {
    pub line: LineId,
    pub terms: Terms,
    /// What its selector asks for.
    pub colour: Option<u8>,
    /// How many it has yet to get, and by when.
    pub pull: Option<(u32, Timestamp)>,
    pub browsed: Vec<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Audience {
    /// Each with the weight that it has not passed on.
    pub lines: BTreeMap<LineId, usize>,
    /// In the order in which they have come.
    pub members: BTreeMap<ConsumerId, Member>,
    /// Those that are cancelled and still hold messages, each with its priority if it stands alone.
    leaving: BTreeMap<ConsumerId, Option<i64>>,
    groups: BTreeMap<u8, ConsumerId>,
}

impl Audience {
    /// Without browsers.
    pub(super) fn consumers(&self) -> impl Iterator<Item = (&ConsumerId, &Member)> {
        self.members.iter().filter(|it| !it.1.terms.browses)
    }

    pub(super) fn remove(&mut self, leaves: impl Fn(ConsumerId, &Member) -> bool) {
        let leavers = self.members.iter().filter(|it| leaves(*it.0, it.1));
        self.leaving.extend(
            leavers.map(|(&id, it)| (id, it.terms.stands_alone.then_some(it.terms.priority))),
        );
        self.members.retain(|&id, it| !leaves(id, it));
    }

    /// Forgets those that have left and hold nothing any more.
    pub(super) fn dismiss(&mut self, model: &Model) {
        self.leaving
            .retain(|&id, _| model.held().any(|it| it.2 == Some(id)));
        self.groups.retain(|_, owner| {
            self.members.contains_key(owner) || self.leaving.contains_key(owner)
        });
    }

    /// The one that gets everything, if there is such. It may have left, and then nobody gets anything.
    fn sole(&self, model: &Model) -> Option<ConsumerId> {
        let has_one_active = model.rules.has_one_active_consumer;
        let present = self
            .consumers()
            .filter(|it| it.1.terms.stands_alone || has_one_active);
        if has_one_active {
            return present.map(|it| *it.0).min();
        }
        let leaving = self
            .leaving
            .iter()
            .filter_map(|it| Some((-(*it.1)?, *it.0)));
        let present = present.map(|it| (-it.1.terms.priority, *it.0));
        present.chain(leaving).min().map(|it| it.1)
    }

    pub(super) fn stands_by(&self, id: ConsumerId, model: &Model) -> bool {
        !self.members[&id].terms.browses && self.sole(model).is_some_and(|it| it != id)
    }

    fn has_room(&self, id: ConsumerId, model: &Model) -> bool {
        let Member { terms, pull, .. } = &self.members[&id];
        let held = model.held().filter(|it| it.2 == Some(id)).count();
        let has_room = if terms.pulls {
            pull.is_some()
        } else {
            terms.prefetch == 0 || held < terms.prefetch as usize
        };
        has_room && !self.stands_by(id, model)
    }

    /// Those that nothing keeps from their next message.
    pub(super) fn hungry(&self, model: &Model) -> impl Iterator<Item = (&ConsumerId, &Member)> {
        self.members
            .iter()
            .filter(|it| self.lines[&it.1.line] == 0 && self.has_room(*it.0, model))
    }

    /// Which messages are for a consumer, or for one that only asks.
    pub(super) fn taste(
        &self,
        id: Option<ConsumerId>,
        model: &Model,
    ) -> impl Fn(&Known) -> bool + use<> {
        let member = id.map(|it| &self.members[&it]);
        let heeds_groups = member.is_some_and(|it| !it.terms.browses) && self.sole(model).is_none();
        let foreign = self
            .groups
            .iter()
            .filter(|it| heeds_groups && Some(*it.1) != id);
        let (foreign, colour) = (
            Vec::from_iter(foreign.map(|it| Some(*it.0))),
            member.and_then(|it| it.colour),
        );
        move |known| {
            colour.is_none_or(|it| it == known.recipe.colour)
                && !foreign.contains(&known.recipe.group)
        }
    }

    /// Records why `id` gets the message of that `number`, and not an earlier one.
    fn see_choice(&self, id: ConsumerId, number: usize, model: &mut Model) {
        let (member, wants, known) = (
            &self.members[&id],
            self.taste(Some(id), model),
            &model.messages[number],
        );
        if member.terms.browses {
            return;
        }
        let is_passed =
            |it: &Known| it.partition == known.partition && it.rank() < known.rank() && !wants(it);
        let passed = model.sure().filter(|it| is_passed(it.1));
        let mut names = Vec::from_iter(passed.map(|(number, it)| {
            match member.colour {
                Some(colour) if colour != it.recipe.colour => ("unselected", number),
                _ if it
                    .recipe
                    .group
                    .is_some_and(|it| self.leaving.contains_key(&self.groups[&it])) =>
                {
                    ("kept-for-leaver", number)
                }
                _ => ("kept-for-group", number),
            }
        }));
        let is_own = known
            .recipe
            .group
            .is_some_and(|it| self.groups.get(&it) == Some(&id));
        let reasons = [
            ("selected", member.colour.is_some()),
            ("pulled", member.terms.pulls),
            ("followed-group", is_own),
            ("ended-group", is_own && known.recipe.ends_group),
            (
                "stood-alone",
                member.terms.stands_alone && self.consumers().count() > 1,
            ),
        ];
        names.extend(reasons.iter().filter(|it| it.1).map(|it| (it.0, number)));
        names
            .into_iter()
            .for_each(|(name, number)| model.see(name, number));
    }

    /// Checks that it is the turn of `id`, and counts the delivery of the message of that `number`.
    pub(super) fn take(
        &mut self,
        (line, id): (LineId, ConsumerId),
        number: usize,
        delivery: &Delivery,
        model: &mut Model,
    ) {
        self.see_choice(id, number, model);
        let (Member { terms, .. }, known) = (&self.members[&id], &model.messages[number]);
        assert_eq!(
            (self.members[&id].line, !terms.never_acks && !terms.browses),
            (line, delivery.is_held)
        );
        assert!(self.has_room(id, model), "{id:?} has no room, or stands by");
        assert!(self.lines[&line] < 512 << 10, "the line's window is full");
        // One that has a place of its own in the queue may be waiting for a read there.
        let is_before = |it: (_, &Member)| it.1.terms.priority > terms.priority;
        assert!(
            model.is_picky || !self.hungry(model).any(is_before),
            "another has priority"
        );

        *self.lines.get_mut(&line).unwrap() += weight(&delivery.message);
        let member = self.members.get_mut(&id).unwrap();
        member.pull = member.pull.map(|it| (it.0 - 1, it.1)).filter(|it| it.0 > 0);
        match known.recipe.group {
            _ if member.terms.browses => {
                assert!(
                    !member.browsed.contains(&number),
                    "it is shown twice: {known:?}"
                );
                member.browsed.push(number);
            }
            Some(group) if known.recipe.ends_group => _ = self.groups.remove(&group),
            Some(group) => _ = self.groups.insert(group, id),
            None => {}
        }
    }

    /// For a station that has nothing left to do, and has room to look at its messages.
    pub(super) fn check_served(&self, model: &Model) {
        for (&id, member) in self.hungry(model) {
            let wants = self.taste(Some(id), model);
            let missed = model.sure().find(|(number, known)| {
                // A browser does not go back for one that was out when it came by.
                wants(known)
                    && !(member.terms.browses && (known.was_out || member.browsed.contains(number)))
            });
            assert!(missed.is_none(), "{member:?} does not get {missed:?}");
        }
        let is_overdue =
            |it: &&Member| self.lines[&it.line] == 0 && it.pull.is_some_and(|it| it.1 <= model.now);
        let overdue = self.members.values().find(is_overdue);
        assert!(overdue.is_none(), "the pull of {overdue:?} does not end");
    }
}
