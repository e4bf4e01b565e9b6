//! Starts servers and talks to them, for the black-box tests and the benchmark.
