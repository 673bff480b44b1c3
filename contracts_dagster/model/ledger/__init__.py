"""The state of a table as a pure function of recorded facts. The guard, the sensor and the catalog all use it."""
