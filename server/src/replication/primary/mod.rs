//! Serves replicas.
