//! DescribeClientQuotas and AlterClientQuotas.

use std::collections::{BTreeMap, BTreeSet};

use corewood_wire::access::Operation;
use corewood_wire::kafka::client_quotas::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, AlteredEntryData, CLIENT_ID,
    CONSUMER_BYTE_RATE, ComponentData, DescribeClientQuotasRequest, DescribeClientQuotasResponse,
    DescribedEntryData, EntityData, EntryData, OpData, PRODUCER_BYTE_RATE, USER, ValueData,
    matching,
};
use corewood_wire::kafka::{ErrorCode, Str};

use super::super::repeated;
use super::{Call, is_name, make, outcome_of};
use crate::cluster::policy::{Direction, Payer, PolicyEdit, Who};
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

const KEYS: [(&str, Direction); 2] = [
    (PRODUCER_BYTE_RATE, Direction::Produce),
    (CONSUMER_BYTE_RATE, Direction::Consume),
];
const ENTITY_TYPES: &str = "a quota is for a user, a client-id or both";

fn halves(payer: &Payer) -> [(&'static str, &Who); 2] {
    [(USER, &payer.user), (CLIENT_ID, &payer.client)]
}

fn check(components: &[ComponentData]) -> Result<(), Refusal> {
    for component in components {
        if ![USER, CLIENT_ID].contains(&&*component.entity_type) {
            return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, ENTITY_TYPES));
        }
        match (component.match_type, &component.match_name) {
            (matching::NAME, Some(_)) | (matching::DEFAULT | matching::ANY, None) => {}
            _ => {
                return Err(Refusal::invalid(
                    "a component matches a name, the default or any, and only the first has a name",
                ));
            }
        }
    }
    let is_distinct = repeated(components.iter().map(|it| &it.entity_type)).is_empty();
    is_distinct.then_some(()).ok_or(Refusal::invalid(
        "the request names an entity type more than once",
    ))
}

fn matches(request: &DescribeClientQuotasRequest, payer: &Payer) -> bool {
    halves(payer).into_iter().all(|(entity_type, who)| {
        match (
            request
                .components
                .iter()
                .find(|it| it.entity_type == entity_type),
            who,
        ) {
            (None, _) => !request.strict || *who == Who::Together,
            (Some(_), Who::Together) => false,
            (Some(wanted), Who::Each) => wanted.match_type != matching::NAME,
            (Some(wanted), Who::Named(name)) => {
                wanted.match_type == matching::ANY || wanted.match_name.as_deref() == Some(name)
            }
        }
    })
}

fn show(payer: &Payer) -> Vec<EntityData> {
    let entity = |(entity_type, who): (&'static str, &Who)| {
        let entity_name = match who {
            Who::Together => return None,
            Who::Each => None,
            Who::Named(name) => Some(Str::copied(name)),
        };
        Some(EntityData {
            entity_type: entity_type.into(),
            entity_name,
        })
    };
    halves(payer).into_iter().filter_map(entity).collect()
}

pub(in super::super) async fn describe(
    call: Call<'_>,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let allowed = call
        .require(Operation::DescribeConfigs, On::Cluster)
        .map_err(Refusal::from);
    let policy = call.broker.partitions.catalog().policy.clone();
    let entries = allowed.and_then(|()| check(&request.components)).map(|()| {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for ((payer, direction), &rate) in policy
            .quotas()
            .iter()
            .filter(|((payer, _), _)| matches(&request, payer))
        {
            found.entry(payer).or_default().push(ValueData {
                key: KEYS[*direction as usize].0.into(),
                value: (rate as f64).into(),
            });
        }
        Vec::from_iter(found.into_iter().map(|(payer, values)| DescribedEntryData {
            entity: show(payer),
            values,
        }))
    });
    let (error_code, error_message) = Refusal::fields(&entries);
    DescribeClientQuotasResponse {
        entries: entries.ok(),
        error_code,
        error_message,
        ..Default::default()
    }
}

fn payer(entity: &[EntityData]) -> Result<Payer, Refusal> {
    let mut payer = Payer {
        user: Who::Together,
        client: Who::Together,
    };
    for part in entity {
        let half = match &*part.entity_type {
            USER if payer.user == Who::Together => &mut payer.user,
            CLIENT_ID if payer.client == Who::Together => &mut payer.client,
            _ => return Err(Refusal::invalid(ENTITY_TYPES)),
        };
        *half = match part.entity_name.as_deref() {
            None => Who::Each,
            Some(name) if is_name(name) => Who::Named(name.into()),
            Some(_) => return Err(Refusal::invalid("a name has from 1 to 255 bytes")),
        };
    }
    (!entity.is_empty())
        .then_some(payer)
        .ok_or(Refusal::invalid(ENTITY_TYPES))
}

fn translate(entry: &EntryData) -> Result<Vec<PolicyEdit>, Refusal> {
    let payer = payer(&entry.entity)?;
    if !repeated(entry.ops.iter().map(|it| &it.key)).is_empty() {
        return Err(Refusal::invalid("the request names a quota more than once"));
    }
    let edit = |change: &OpData| {
        let known = KEYS.iter().find(|it| change.key == it.0);
        let (_, direction) = *known.ok_or(Refusal::invalid(
            "the quotas are producer_byte_rate and consumer_byte_rate",
        ))?;
        let rate = match f64::from(change.value) {
            _ if change.remove => None,
            rate if (1.0..=i64::MAX as f64).contains(&rate) && rate.fract() == 0.0 => {
                Some(rate as u64)
            }
            _ => {
                return Err(Refusal::invalid(
                    "a quota is a whole number of bytes a second, above 0",
                ));
            }
        };
        Ok(PolicyEdit::SetQuota(payer.clone(), direction, rate))
    };
    entry.ops.iter().map(edit).collect()
}

pub(in super::super) async fn alter(
    call: Call<'_>,
    mut request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let allowed = call
        .require(Operation::AlterConfigs, On::Cluster)
        .map_err(Refusal::from);
    let payers = request
        .entries
        .iter()
        .filter_map(|it| payer(&it.entity).ok());
    let (twice, mut seen) = (repeated(payers), BTreeSet::new());
    request
        .entries
        .retain(|it| payer(&it.entity).ok().is_none_or(|it| seen.insert(it)));
    let plans = Vec::from_iter(request.entries.iter().map(|entry| {
        allowed.clone()?;
        match twice.contains(&payer(&entry.entity)?) {
            true => Err(Refusal::invalid(
                "the request names an entity more than once",
            )),
            false => translate(entry),
        }
    }));
    let edits = Vec::from_iter(plans.iter().flatten().flatten().cloned());
    let made = match request.validate_only {
        true => Ok(()),
        false => make(call, edits).await,
    };
    let entries = request
        .entries
        .into_iter()
        .zip(&plans)
        .map(|(entry, plan)| {
            let (error_code, error_message) = Refusal::fields(&outcome_of(plan, &made));
            AlteredEntryData {
                entity: entry.entity,
                error_code,
                error_message,
            }
        });
    AlterClientQuotasResponse {
        entries: entries.collect(),
        ..Default::default()
    }
}
