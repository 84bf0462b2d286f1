//! The HTTP listener: who may ask for what, and what it says of the server's health.

mod access;
mod health;
