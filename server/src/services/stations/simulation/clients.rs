//! Clients that do anything.

use corewood_wire::batch::BatchBuilder;
use corewood_wire::message::Message;
use corewood_wire::selector::{Dialect, Selector};
use corewood_wire::{Offset, Timestamp};

use super::audience::Member;
use super::driver::{Driver, Mistake};
use super::hearing::Pending;
use super::known::{Recipe, State};
use super::transactions::Stage;
use super::world::{World, seldom};
use crate::runtime::CoreId;
use crate::services::stations::orders::{Ask, ConsumerId, LineId, Order, Part, Terms, Verdict};

impl World {
    fn ask(&mut self, line: LineId, ask: Ask) {
        let (ticket, messages) = (
            self.next_serial(),
            self.driver.model.messages.iter().enumerate(),
        );
        let pending = match ask {
            Ask::Sync | Ask::Purge => Pending::Sync(
                messages
                    .filter(|it| it.1.state == State::Done)
                    .map(|it| it.0)
                    .collect(),
            ),
            Ask::Prepare(ref part) => Pending::Prepare(part.producer),
            _ => Pending::Ask(ask.clone()),
        };
        self.pending.insert(ticket, (line, pending));
        self.order(line, Order::Ask(ticket, ask));
    }

    fn any_message(&mut self, may_delay: bool) -> (Message, Option<Timestamp>) {
        let (random, model) = (&mut self.random, &mut self.driver.model);
        let recipe = Recipe {
            body_bytes: random.usize(8..if self.has_hoarder { 400_000 } else { 300 }),
            priority: random.choice([0, 0, 1, 2, 200]).unwrap(),
            lifetime_ms: seldom(random, 10, |it| it.u64(..50)).filter(|_| !self.may_delay),
            due: seldom(random, 8, |it| Timestamp(model.now.0 + it.i64(1..200)))
                .filter(|_| may_delay),
            colour: random.choice([0, 0, 0, 0, 0, 1, 1, 2]).unwrap(),
            group: seldom(random, 3, |it| it.u8(..4)).filter(|_| model.is_picky),
            ends_group: random.u8(..8) == 0,
        };
        let number = model.add(recipe);
        let shown = Recipe {
            group: recipe
                .group
                .filter(|_| self.driver.mistake != Some(Mistake::IgnoresGroups)),
            ..recipe
        };
        (shown.make(number, model.now), recipe.due)
    }

    pub(super) fn subscribe(&mut self, line: LineId, terms: Terms, colour: Option<u8>) {
        let selector =
            colour.map(|it| Selector::parse(&format!("colour = {it}"), Dialect::Jms).unwrap());
        let (terms, ticket) = (Terms { selector, ..terms }, self.next_serial());
        let member = Member {
            terms: terms.clone(),
            pull: None,
            browsed: Vec::new(),
            line,
            colour,
        };
        self.pending.insert(
            ticket,
            (line, Pending::Subscribe(ConsumerId(ticket), member)),
        );
        self.order(
            line,
            Order::Ask(ticket, Ask::Subscribe(ConsumerId(ticket), terms)),
        );
    }

    fn subscribe_anyhow(&mut self, line: LineId, prefetch: u32, never_acks: bool) {
        let (random, is_picky) = (&mut self.random, self.driver.model.is_picky);
        let [stands_alone, pulls, browses] =
            [8, 4, 6].map(|times| is_picky && random.u8(..times) == 0);
        let terms = Terms {
            is_exclusive: random.u8(..10) == 0,
            priority: random.i64(-1..=0),
            selector: None,
            prefetch,
            never_acks,
            stands_alone,
            pulls,
            browses,
        };
        let colour = seldom(random, 2, |it| it.u8(..4)).filter(|_| is_picky);
        self.subscribe(line, terms, colour);
    }

    /// Sends and accepts a few messages in a transaction, and asks after one that has ended.
    fn transact(&mut self, line: LineId) {
        let held = self
            .driver
            .model
            .held()
            .filter(|it| it.1 == line && self.random.bool());
        let (numbers, accepted) = held.map(|it| (it.0, it.3)).unzip();
        let messages = (0..self.random.usize(..4))
            .map(|_| self.any_message(false).0)
            .collect();
        let part = Part {
            id: String::new(),
            producer: self.driver.begin(numbers),
            messages,
            accepted,
        };
        self.ask(line, Ask::Prepare(part.into()));
        if let Some(ended) = self
            .driver
            .transactions
            .iter()
            .rfind(|it| it.stage == Stage::Ended)
        {
            self.ask(line, Ask::Conclusion(ended.producer));
        }
    }

    fn publish(&mut self, line: LineId) {
        let ((message, due), ticket) = (self.any_message(self.may_delay), self.next_serial());
        self.pending.insert(
            ticket,
            (line, Pending::Publish(self.driver.model.messages.len() - 1)),
        );
        self.order(line, Order::Publish(ticket, message, due));
    }

    /// As Kafka's clients do.
    pub(super) fn use_topic(&mut self) {
        let partition = self.random.usize(..self.driver.logs.len());
        let log = &mut self.driver.logs[partition];
        match self.random.u8(..30) {
            0 if self.has_markers && !self.has_transactions => {
                let start = Offset(self.random.i64(log.start.0..=log.end.0));
                log.trim(start);
                self.driver.model.trim(partition, start);
            }
            1..10 if self.has_markers => log.append_marker(),
            _ => {
                let mut builder = BatchBuilder::new();
                (0..self.random.usize(1..8))
                    .for_each(|_| self.any_message(false).0.push_to(&mut builder));
                self.driver.append(partition, &builder.finish());
            }
        }
    }

    pub(super) fn settle(&mut self, line: LineId, verdict: Verdict, share: f32) {
        // Those of other lines must be ignored.
        let mut chosen = Vec::from_iter(
            self.driver
                .model
                .held()
                .filter(|_| self.random.f32() < share),
        );
        self.random.shuffle(&mut chosen);
        chosen
            .iter()
            .filter(|it| it.1 == line)
            .for_each(|it| self.driver.model.settle(it.0, verdict));
        self.order(
            line,
            Order::Settle(chosen.iter().map(|it| it.3).collect(), verdict),
        );
    }

    pub(super) fn pass(&mut self, line: LineId) {
        let bytes = self.audience.lines.insert(line, 0).unwrap();
        self.order(line, Order::Passed(bytes));
    }

    pub(super) fn open(&mut self) -> LineId {
        let line = LineId(CoreId(0), self.next_serial());
        self.audience.lines.insert(line, 0);
        self.order(line, Order::Open);
        line
    }

    pub(super) fn close(&mut self, line: LineId) {
        let held = Vec::from_iter(self.driver.model.held().filter(|it| it.1 == line));
        held.iter()
            .for_each(|it| self.driver.model.settle(it.0, Verdict::Requeue));
        self.audience.lines.remove(&line);
        self.audience.remove(|_, it| it.line == line);
        self.pending
            .retain(|_, it| it.0 != line || !matches!(it.1, Pending::Ask(_)));
        self.order(line, Order::Close);
    }

    /// Only when nothing keeps it waiting, since its answer does not say when it was done.
    fn purge(&mut self, line: LineId) {
        while self.run(Driver::watch) {}
        self.driver.change();
        while self.run(Driver::advance) {}
        let Driver {
            dispatch,
            model,
            logs,
            ..
        } = &mut self.driver;
        let is_counted = logs.first().is_none_or(|it| {
            it.extent().stable == it.end
                && dispatch.stock.has_counted(it.end)
                && dispatch.arrivals.pending().messages == 0
        });
        if is_counted
            && !model.overflows(dispatch.stock.depth())
            && self
                .pending
                .values()
                .all(|it| matches!(it.1, Pending::Sync(_)))
        {
            model.purge();
            self.ask(line, Ask::Purge);
            self.run(Driver::advance);
            assert_eq!(self.driver.dispatch.counts().ready, 0);
        }
    }

    pub(super) fn act(&mut self, line: LineId) {
        let random = &mut self.random;
        let is_hoarder = self.has_hoarder && self.audience.lines.keys().next() == Some(&line);
        let consumer = random.choice(Vec::from_iter(
            self.audience
                .members
                .iter()
                .filter(|it| it.1.line == line)
                .map(|it| *it.0),
        ));
        let (prefetch, verdicts) = (
            random.choice([0, 1, 1, 3, 40]).unwrap(),
            [
                Verdict::Requeue,
                Verdict::Requeue,
                Verdict::Reject,
                Verdict::GiveBack,
                Verdict::Poison,
                Verdict::Expire,
            ],
        );
        let (verdict, share, never_acks) = (
            random.choice(verdicts).unwrap(),
            random.f32(),
            random.u8(..5) == 0,
        );
        match (random.u8(..100), consumer) {
            (0..30, _) => self.publish(line),
            (30..45, _) => self.pass(line),
            (45..48, _) => self.ask(line, Ask::Sync),
            (48, _) => self.ask(line, Ask::Count(true)),
            _ if is_hoarder && self.driver.model.held().any(|it| it.1 == line) => {}
            (49..55, _) => self.ask(line, Ask::Get { never_acks }),
            _ if is_hoarder => {}
            (55..61, _) if self.has_transactions => self.transact(line),
            (55..72, _) => self.settle(line, Verdict::Accept, share),
            (72..82, _) => self.settle(line, verdict, share / 2.0),
            (82..88, _) if self.audience.members.len() < 4 => {
                self.subscribe_anyhow(line, prefetch, never_acks)
            }
            (82..92, Some(id)) if self.audience.members[&id].terms.pulls => {
                let (count, wait_ms) = (random.u32(1..4), random.choice([0, 0, 10]).unwrap());
                let deadline = Timestamp(self.driver.model.now.0 + wait_ms);
                self.audience
                    .members
                    .entry(id)
                    .and_modify(|it| it.pull = Some((count, deadline)));
                self.ask(line, Ask::Pull(id, count, wait_ms as u64));
            }
            (88..95, Some(id)) => {
                self.audience.remove(|other, _| other == id);
                self.ask(line, Ask::Cancel(id));
            }
            (95..97, Some(id)) if self.audience.members[&id].pull.is_none() => {
                self.audience
                    .members
                    .entry(id)
                    .and_modify(|it| it.terms.set_prefetch(prefetch));
                self.order(line, Order::Prefetch(id, prefetch));
            }
            (97 | 98, _) => self.close(line),
            (99, _) => self.purge(line),
            _ => {}
        }
    }
}
