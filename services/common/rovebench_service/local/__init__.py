"""The platform on one machine, for `rovebench up`."""
