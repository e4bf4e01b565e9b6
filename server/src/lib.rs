//! The ebbcache server.
