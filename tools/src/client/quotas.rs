//! Manages the limits on how fast clients write and read.

use corewood_wire::kafka::ApiKey;
use corewood_wire::kafka::client_quotas::{
    AlterClientQuotasRequest, DescribeClientQuotasRequest, DescribedEntryData, EntityData,
    EntryData, OpData,
};

use super::{Client, only};
use crate::Error;
use crate::error::check;

impl Client {
    /// All that there are.
    pub async fn quotas(&mut self) -> Result<Vec<DescribedEntryData>, Error> {
        let response = self.call(&DescribeClientQuotasRequest::default()).await?;
        let message = response.error_message.as_deref();
        check(response.error_code, message, format_args!("list quotas"))?;
        Ok(response.entries.unwrap_or_default())
    }

    /// Gives each key its value, or for `None` takes its limit away.
    pub async fn alter_quota(
        &mut self,
        entity: Vec<EntityData>,
        changes: &[(&'static str, Option<f64>)],
    ) -> Result<(), Error> {
        let ops = changes.iter().map(|&(key, value)| OpData {
            key: key.into(),
            value: value.unwrap_or_default().into(),
            remove: value.is_none(),
        });
        let ops = ops.collect();
        let request = AlterClientQuotasRequest {
            entries: vec![EntryData { entity, ops }],
            validate_only: false,
        };
        let entries = self.call(&request).await?.entries;
        let altered = only(entries, ApiKey::AlterClientQuotas)?;
        let message = altered.error_message.as_deref();
        check(altered.error_code, message, format_args!("change a quota"))
    }
}
