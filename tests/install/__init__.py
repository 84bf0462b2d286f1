"""Tests of installing Corewood. See `run --help`."""
