//! How a client protects its connections, and proves who it is.

mod flags;
mod login;
mod password;
mod tls;

pub use self::flags::SecurityFlags;
pub use self::login::{Login, Mechanism};
pub(crate) use self::login::{entropy, offered_mechanisms};
pub use self::password::{read_password, read_password_file, read_secret_key_file};
pub use self::tls::Tls;
pub(crate) use self::tls::{TlsStream, remedy};
