//! Follows a primary.
