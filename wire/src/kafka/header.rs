//! The headers of requests and responses, and with them the way in and out of the codec.
//!
//! ```text
//! request   length i32  API key i16  version i16  correlation id i32  client id  [tags]  body
//! response  length i32  correlation id i32  [tags]  body
//! ```

use bytes::Bytes;

use super::codec::{Field, Layout, Reader, Writer};
use super::{ApiKey, DecodeError, ErrorCode, Frame, Request, Str};

/// Says how a request and its response are encoded, and pairs the two.
///
/// Every method takes a frame without its length prefix, and gives one with it.
///
/// # Panics
///
/// The generic methods panic if their `Request` is not that of `api_key`, and the encoding ones if
/// the frame reaches 2 GiB. Both are mistakes of the caller that no input can cause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Str>,
}

impl RequestHeader {
    /// Reads the header and advances `frame` to the body.
    ///
    /// For an unsupported version nothing after the correlation id is read, since its layout is
    /// unknown. If the API is ApiVersions, answer through a header of version 0.
    pub fn decode(frame: &mut Bytes) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(frame, Layout::HEADER);
        let key = reader.field("RequestHeader.api_key", false)?;
        let version = reader.field("RequestHeader.version", false)?;
        let correlation_id = reader.field("RequestHeader.correlation_id", false)?;
        let api_key = ApiKey::from_code(key).ok_or(DecodeError::UnknownApi { key })?;
        if !api_key.versions().contains(&version) {
            return Err(DecodeError::UnsupportedVersion {
                api_key,
                version,
                correlation_id,
            });
        }
        let client_id = reader.field("RequestHeader.client_id", true)?;
        reader.layout = Layout::of(api_key, version);
        reader.tagged_fields("RequestHeader", |_, _| Ok(()))?;
        *frame = reader.into_rest();
        Ok(Self {
            api_key,
            version,
            correlation_id,
            client_id,
        })
    }

    /// Reads the request that follows this header.
    ///
    /// Bytes after it are ignored. Kafka ignores them, so a client can send some and never know.
    pub fn decode_body<R: Request>(&self, body: Bytes) -> Result<R, DecodeError> {
        Reader::new(&body, self.layout::<R>()).field("the request", false)
    }

    pub fn encode_response<R: Request>(&self, response: &R::Response) -> Frame {
        let mut writer = Writer::frame(self.response_header_layout());
        self.correlation_id.encode(&mut writer, false);
        writer.tagged_fields(&[]);
        writer.layout = self.layout::<R>();
        response.encode(&mut writer, false);
        writer.into_frame()
    }

    pub fn encode_request<R: Request>(&self, request: &R) -> Frame {
        let mut writer = Writer::frame(Layout::HEADER);
        self.api_key.code().encode(&mut writer, false);
        self.version.encode(&mut writer, false);
        self.correlation_id.encode(&mut writer, false);
        self.client_id.encode(&mut writer, true);
        writer.layout = self.layout::<R>();
        writer.tagged_fields(&[]);
        request.encode(&mut writer, false);
        writer.into_frame()
    }

    /// Reads the response to the request that was sent with this header.
    pub fn decode_response<R: Request>(&self, frame: Bytes) -> Result<R::Response, DecodeError> {
        let mut reader = Reader::of_response(&frame, self.response_header_layout());
        let found = reader.field("ResponseHeader.correlation_id", false)?;
        if found != self.correlation_id {
            let expected = self.correlation_id;
            return Err(DecodeError::Correlation { expected, found });
        }
        reader.tagged_fields("ResponseHeader", |_, _| Ok(()))?;

        // A broker that does not know our version of ApiVersions says so in version 0.
        let refusal = ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes();
        reader.layout = match self.api_key {
            ApiKey::ApiVersions if reader.rest().starts_with(&refusal) => Layout::of(R::KEY, 0),
            _ => self.layout::<R>(),
        };
        reader.field("the response", false)
    }

    fn layout<R: Request>(&self) -> Layout {
        assert_eq!(R::KEY, self.api_key, "the header is for another API");
        Layout::of(self.api_key, self.version)
    }

    fn response_header_layout(&self) -> Layout {
        match self.api_key {
            // The client has to read this one before it knows which versions the broker has.
            ApiKey::ApiVersions => Layout::HEADER,
            api_key => Layout::of(api_key, self.version),
        }
    }
}
