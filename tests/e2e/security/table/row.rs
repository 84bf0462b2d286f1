//! One request, what it needs, and how its answer is judged.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use bytes::Bytes;
use corewood_tools::Error;
use corewood_wire::access::ResourceKind;
use corewood_wire::kafka::{ApiKey, ErrorCode, Records, Request, RequestHeader};

use crate::harness::Session;
use crate::harness::policy::Right;

#[derive(Debug)]
pub enum Access {
    /// Open by design, even before a login.
    Anybody,
    /// Whoever has logged in, and has all of these.
    User(Vec<Right>),
}

pub struct Row {
    pub key: ApiKey,
    pub access: Access,
    /// Rights that would do in place of those that it needs.
    pub alternatives: Vec<Right>,
    pub versions: RangeInclusive<i16>,
    pub changes: bool,
    /// Text that is in the answer if, and only if, the request is served.
    shows: Option<String>,
    /// Without a right of these kinds the answer has no error, and only leaves the text out.
    omits: &'static [ResourceKind],
    outcome: ErrorCode,
    opening: Option<Box<Row>>,
    encode: Box<Encode>,
    decode: fn(&RequestHeader, Bytes) -> Answer,
}

type Encode = dyn Fn(&RequestHeader) -> Vec<Bytes>;

/// A response as `Debug` shows it, so that all APIs can be judged alike and no field is overlooked.
#[derive(Debug)]
pub struct Answer(String);

impl Answer {
    /// The errors at every level, but the one that only withholds a new topic's settings.
    fn errors(&self) -> HashSet<&str> {
        let fields = self
            .0
            .split([',', '{', '}'])
            .filter_map(|it| it.trim().split_once(": "));
        let is_code =
            |name: &str| name.ends_with("error_code") && name != "topic_config_error_code";
        let codes = fields.filter(|it| is_code(it.0)).map(|it| it.1);
        codes.filter(|&it| it != "NONE").collect()
    }

    fn has_only(&self, code: ErrorCode) -> bool {
        self.errors() == HashSet::from_iter(code.name().filter(|_| code.is_error()))
    }
}

impl Row {
    pub fn new<R: Request>(request: &R, needs: &[Right]) -> Self {
        let request = request.clone();
        Self {
            key: R::KEY,
            access: Access::User(needs.to_vec()),
            alternatives: Vec::new(),
            versions: R::KEY.versions(),
            changes: false,
            shows: None,
            omits: &[],
            outcome: ErrorCode::NONE,
            opening: None,
            encode: Box::new(move |header| {
                let pieces = header.encode_request(&request).into_pieces();
                pieces.filter_map(Records::into_bytes).collect()
            }),
            decode: |header, frame| {
                Answer(format!("{:?}", header.decode_response::<R>(frame).unwrap()))
            },
        }
    }

    pub fn open_to_anybody<R: Request>(request: &R) -> Self {
        Self {
            access: Access::Anybody,
            ..Self::new(request, &[])
        }
    }

    pub fn open_to_any_user<R: Request>(request: &R) -> Self {
        Self::new(request, &[])
    }

    pub fn or(mut self, alternative: Right) -> Self {
        self.alternatives.push(alternative);
        self
    }

    pub fn in_versions(self, versions: RangeInclusive<i16>) -> Self {
        Self { versions, ..self }
    }

    /// Serving it changes what [`observe`](super::state::observe) gives.
    pub fn changing(self) -> Self {
        Self {
            changes: true,
            ..self
        }
    }

    pub fn showing(self, text: &str) -> Self {
        let shows = Some(text.to_owned());
        Self { shows, ..self }
    }

    /// As [`Self::showing`], for a list that has only what the user may see.
    pub fn listing(self, text: &str) -> Self {
        Self {
            omits: ResourceKind::ALL,
            ..self.showing(text)
        }
    }

    /// Of its answer, only the topics are such a list.
    pub fn omitting_topics(self) -> Self {
        let omits = &[ResourceKind::Topic];
        Self { omits, ..self }
    }

    /// With its rights it gets as far as `outcome`, since it asks for something that cannot be done.
    pub fn ending_in(self, outcome: ErrorCode) -> Self {
        Self { outcome, ..self }
    }

    /// `opening` is sent first on the same connection, whatever comes of it.
    pub fn after<R: Request>(self, opening: &R) -> Self {
        let opening = Some(Box::new(Self::new(opening, &[])));
        Self { opening, ..self }
    }

    pub fn has_opening(&self) -> bool {
        self.opening.is_some()
    }

    pub fn newest(&self) -> i16 {
        *self.versions.end()
    }

    /// Gives `None` if the server hangs up.
    pub async fn call(&self, mut session: Session, version: i16) -> Option<Answer> {
        if let Some(opening) = &self.opening {
            opening.call_alone(&mut session, opening.newest()).await?;
        }
        self.call_alone(&mut session, version).await
    }

    /// As [`Self::call`], without the opening.
    pub async fn call_alone(&self, session: &mut Session, version: i16) -> Option<Answer> {
        let header = RequestHeader {
            api_key: self.key,
            version,
            correlation_id: 0,
            client_id: None,
        };
        let frame = (self.encode)(&header).concat();
        session.connection.send_raw(&frame).await.unwrap();
        match session.connection.receive_frame().await {
            Err(Error::Closed { .. }) => None,
            frame => Some((self.decode)(&header, frame.unwrap())),
        }
    }

    pub fn is_served(&self, answer: &Answer) -> bool {
        answer.has_only(self.outcome) && self.shows.iter().all(|it| answer.0.contains(it))
    }

    pub fn is_refused(&self, answer: &Answer, lacking: &Right) -> bool {
        let code = match lacking.1 {
            kind if self.omits.contains(&kind) => ErrorCode::NONE,
            ResourceKind::Topic => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ResourceKind::Group => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            ResourceKind::Cluster => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            ResourceKind::TransactionalId => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        };
        answer.has_only(code) && !self.shows.iter().any(|it| answer.0.contains(it))
    }
}
