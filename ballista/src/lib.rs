//! Plans with Vaterite, and runs on an Apache Ballista cluster.
