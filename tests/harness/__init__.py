"""Servers, installations and data that the tests and load tests set up for themselves."""
